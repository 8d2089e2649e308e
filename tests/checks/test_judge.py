"""The judge of scenarios, and the table that makes them."""

import random

import pytest

from atomicbench.checks import scenario_table
from atomicbench.checks.judge import CLEARS_SIGN, objection_to
from atomicbench.checks.scenario import Call, Caller, Outcome, Scenario, pattern_of
from atomicbench.checks.scenario_values import after
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

INT, ADD, LOAD, STORE = ELEMENTS["int32"], *(OPERATIONS[name] for name in ("add", "load", "store"))


def of(initial, *calls, element=INT, **more):
    threads = tuple(Caller(at, 0, tuple(own)) for at, own in enumerate(calls))
    return Scenario("a test", element, initial, threads, **more)


@pytest.mark.parametrize(
    ("returned", "final", "is_right"),
    [
        ((0, 1), 3, True),
        ((2, 0), 3, True),
        ((None, None), 3, True),
        ((0, 0), 3, False),
        ((0, 0), 2, False),
        ((1, 0), 3, False),
        ((None, None), 2, False),
    ],
)
def test_two_adds(returned, final, is_right):
    scenario = of((0,), [Call(ADD, 0, 1)], [Call(ADD, 0, 2)])
    outcome = Outcome(tuple((old,) for old in returned), (final,))
    assert (objection_to(scenario, outcome) is None) == is_right


def test_a_thread_keeps_its_own_order():
    scenario = of((0,), [Call(ADD, 0, 1), Call(ADD, 0, 2)])
    assert objection_to(scenario, Outcome(((0, 1),), (3,))) is None
    assert "not atomic" in objection_to(scenario, Outcome(((2, 0),), (3,))).text


def test_slots_share_an_order_only_where_that_is_asked():
    calls = [Call(STORE, 0, 1), Call(LOAD, 1)], [Call(STORE, 1, 1), Call(LOAD, 0)]
    both_stale = Outcome(((None, 0), (None, 0)), (1, 1))
    assert objection_to(of((0, 0), *calls), both_stale) is None
    assert "not ordered" in objection_to(of((0, 0), *calls, orders_slots=True), both_stale).text
    assert not objection_to(of((0, 0), *calls, orders_slots=True, note="so"), both_stale).is_wrong


def test_another_slot_may_only_lose_the_sign_of_a_half_zero():
    half = ELEMENTS["float16"]
    one = pattern_of(half, 1)
    scenario = of((0, 0x8000), [Call(ADD, 0, one)], element=half)
    objection = objection_to(scenario, Outcome(((0,),), (one, 0)))
    assert (objection.text, objection.is_wrong) == (CLEARS_SIGN, False)
    assert "damages another slot" in objection_to(scenario, Outcome(((0,),), (one, one))).text


def serial_outcome(scenario, rng, returns=True, lost=None):
    """The calls made one at a time in a random order. The thread `lost` writes nothing."""
    slots, returned = list(scenario.initial), [[] for _ in scenario.threads]
    turns = [at for at, thread in enumerate(scenario.threads) for _ in thread.calls]
    rng.shuffle(turns)
    for at in turns:
        call = scenario.threads[at].calls[len(returned[at])]
        returned[at].append(slots[call.slot] if returns and call.op.returns else None)
        if at != lost:
            slots[call.slot] = after(scenario.element, slots[call.slot], call)
    return Outcome(tuple(map(tuple, returned)), tuple(slots))


@pytest.mark.parametrize("op", OPERATIONS.values(), ids=OPERATIONS)
def test_serial_calls_are_right_in_every_scenario_and_a_lost_one_is_not(op):
    rng = random.Random(0)
    for name in ("uint32", "int64", "float32", "float16x2"):
        shape = Shape(ELEMENTS[name], op, order="seq_cst")
        if shape.flaw:
            continue
        scenarios = [
            *scenario_table.scenarios_alone(shape),
            *scenario_table.across_a_grid(shape, 1056, 256),
            *scenario_table.scenarios_of_pair(shape, Shape(shape.element, ADD, order="seq_cst")),
        ]
        for scenario in scenarios:
            for returns in (True, False):
                assert objection_to(scenario, serial_outcome(scenario, rng, returns)) is None, (
                    scenario
                )
        if not op.only_reads:
            assert objection_to(scenarios[0], serial_outcome(scenarios[0], rng, lost=0)).is_wrong


def test_the_two_zeros_are_different_starts():
    real = ELEMENTS["float32"]
    assert [pattern_of(real, zero) for zero in (0, 0.0, -0.0)] == [0, 0, 0x80000000]


@pytest.mark.parametrize(
    ("operands", "second_got", "final", "is_right"),
    [
        ((5, 3), "nan", "nan", True),  # a NaN stays
        ((5, 3), 5, 5, True),  # a NaN is replaced
        ((5, 3), "nan", 3, False),  # both replaced it
        ((-5, 3), "nan", 3, True),  # it stays only for a negative operand
    ],
)
def test_a_library_treats_a_nan_alike_every_time(operands, second_got, final, is_right):
    real, most = ELEMENTS["float32"], OPERATIONS["max"]
    nan, second_got, final = (pattern_of(real, float(n)) for n in ("nan", second_got, final))
    calls = [[Call(most, 0, pattern_of(real, operand))] for operand in operands]
    outcome = Outcome(((nan,), (second_got,)), (final,))
    assert (objection_to(of((nan,), *calls, element=real), outcome) is None) == is_right
