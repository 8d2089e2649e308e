"""Seeded random C++ functions that mean the same on the host and on a GPU."""

import random

VARIABLES = 8
# Each has a form for the GPU and one for the host.
PRELUDE = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char s8; typedef short s16; typedef int s32; typedef long long s64;
#ifdef __CUDACC__
#define F __device__
#define EITHER(gpu, host) (gpu)
#define ROUNDED(gpu, mode, host) (gpu)
#else
#include <cfenv>
#include <cmath>
#define F static
#define EITHER(gpu, host) (host)
#define ROUNDED(gpu, mode, host) [&] { \\
    std::fesetround(mode); volatile auto r = host; std::fesetround(FE_TONEAREST); return +r; }()
template <class T> T fresh(T x) { volatile T kept = x; return kept; }
F u32 reversed(u32 x) { u32 r = 0; for (int i = 0; i < 32; ++i) r = r << 1 | (x >> i & 1); return r; }
F u32 permuted(u64 both, u32 s) {
  u32 r = 0;
  for (int i = 0; i < 4; ++i) r |= u32(both >> 8 * (s >> 4 * i & 7) & 255) << 8 * i;
  return r;
}
#endif
template <class To, class From> F To as(From x) { union { From a; To b; } u = {x}; return u.b; }
F float f32(u64 x) { return as<float>(u32(x)); }
F double f64(u64 x) { return as<double>(x); }
F u64 bits(float x) { return x == x ? as<u32>(x) : 1; }
F u64 bits(double x) { return x == x ? as<u64>(x) : 1; }
template <class T> F T quotient(T a, T b) { return b == 0 || b == T(-1) ? a : T(a / b); }
template <class T> F T rest(T a, T b) { return b == 0 || b == T(-1) ? a : T(a % b); }
template <class I, class T> F I whole(T x) { return x > -1e9 && x < 1e9 ? I(s64(x)) : I(3); }
struct Pair { u16 small; u64 large; };
F __attribute__((noinline)) Pair mixed(Pair p, u64* kept) {
  kept[p.small % 4] += p.large;
  return {u16(p.large >> 7), kept[p.large % 4] - p.small};
}
"""
INTEGERS = ["u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64"]
ON_INTEGERS = [
    *(f"{{t}}(u64({{t}}({{a}})) {sign} u64({{t}}({{b}})))" for sign in "+-*&|^"),
    *(f"{{t}}({{a}}) {sign} {{t}}({{b}})" for sign in ("<", "<=", "==", "!=", ">", ">=")),
    "{t}({a}) < {t}({b}) ? {t}({a}) : {t}({b})",
    "{t}({a}) > {t}({b}) ? {t}({a}) : {t}({b})",
    "{t}({a}) >> {b} % (8 * sizeof({t}))",
    "{t}({a} << {b} % (8 * sizeof({t})))",
    "{t}({a}) < 0 ? 0 - u64({t}({a})) : u64({t}({a}))",
    "quotient<{t}>({a}, {b})",
    "rest<{t}>({a}, {b})",
    "quotient<{t}>({a}, 7)",
    "{t}(~{a} >> 5) & 0x3ff",
    "s64(s32({a})) * s32({b}) + {c}",
    "u32({a}) << {b} % 32 | u32({a}) >> (32 - {b} % 32) % 32",
    "EITHER(__umul64hi({a}, {b}), u64((unsigned __int128){a} * {b} >> 64))",
    "EITHER(__mulhi({a}, {b}), s32(s64(s32({a})) * s32({b}) >> 32))",
    "EITHER(__popcll({a}), __builtin_popcountll({a}))",
    "EITHER(__clz({a}), u32({a}) ? __builtin_clz({a}) : 32)",
    "EITHER(__ffsll({a}), __builtin_ffsll({a}))",
    "EITHER(__brev({a}), reversed({a}))",
    "EITHER(__byte_perm({a}, {b}, {c} & 0x7777), permuted({b} << 32 | u32({a}), {c}))",
    "EITHER(__funnelshift_r({a}, {b}, {c}), u32(({b} << 32 | u32({a})) >> {c} % 32))",
    "u64(((unsigned __int128){a} << 64 | {b}) + ((unsigned __int128){c} << 9) >> 60)",
    "mixed({{u16({a}), {b}}}, kept).large + mixed({{u16({c}), {a}}}, kept).small",
]
ON_FLOATS = [
    *(f"bits({{f}}({{a}}) {sign} {{f}}({{b}}))" for sign in "+-*/"),
    *(f"{{f}}({{a}}) {sign} {{f}}({{b}})" for sign in ("<", "<=", "==", "!=")),
    "!({f}({a}) > {f}({b}))",
    "bits(-{f}({a}))",
    "bits(fma{s}({f}({a}), {f}({b}), {f}({c})))",
    "bits(fmax{s}({f}({a}), {f}(1 | {b} & ~u64(0x7f800000) >> 12)) + 0)",
    *(
        f"bits({name}{{s}}({{f}}({{a}})))"
        for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint")
    ),
    "bits(copysign{s}({f}({a}), {f}({b})))",
    "bits(decltype({f}(0))({t}({a})))",
    "whole<{t}>({f}({a}))",
    "bits(float(f64({a})))",
    "bits(double(f32({a})))",
]
for name, mode in [("rz", "FE_TOWARDZERO"), ("rd", "FE_DOWNWARD"), ("ru", "FE_UPWARD")]:
    ON_FLOATS += [
        f"bits(ROUNDED(__{{p}}{verb}_{name}({{f}}({{a}}), {{f}}({{b}})), {mode}, "
        f"fresh({{f}}({{a}})) {sign} {{f}}({{b}})))"
        for verb, sign in [("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/")]
    ]
    ON_FLOATS.append(f"bits(ROUNDED(__ll2float_{name}({{a}}), {mode}, float(fresh(s64({{a}})))))")
    ON_FLOATS.append(
        f"bits(ROUNDED(__double2float_{name}(f64({{a}})), {mode}, float(fresh(f64({{a}})))))"
    )


def _expression(rng):
    names = {name: f"v{rng.randrange(VARIABLES)}" for name in "abc"}
    floats = rng.choice([{"f": "f32", "s": "f", "p": "f"}, {"f": "f64", "s": "", "p": "d"}])
    form = rng.choice(rng.choice([ON_INTEGERS, ON_FLOATS]))
    return f"u64({form.format(t=rng.choice(INTEGERS), **names, **floats)})"


def _statement(rng, depth=0):
    """Every value goes into `sum`, so that none is lost before it is compared."""
    target, choice = f"v{rng.randrange(VARIABLES)}", rng.random()
    if choice < 0.85 or depth:
        update = f"{target} = r;" if rng.random() < 0.3 else ""
        return f"{{ const u64 r = {_expression(rng)}; sum = sum * 31 + r; {update} }}"
    one, other, third = (_statement(rng, 1) for _ in range(3))
    if choice < 0.9:
        return f"if ({_expression(rng)} & 1) {one} else {other}"
    if choice < 0.95:
        return f"for (u32 i = {target} % 4; i; --i) {one}"
    return f"switch ({target} % 5) {{ case 0: {one} case 1: {other} break; case 3: {third} }}"


def source(seed, functions, statements=24):
    """`run(data, which)` takes VARIABLES words, and leaves its result in the first."""
    rng, parts = random.Random(seed), [PRELUDE]
    loads = "".join(f"u64 v{at} = data[{at}]; " for at in range(VARIABLES))
    for number in range(functions):
        body = "\n".join(_statement(rng) for _ in range(statements))
        parts.append(
            f"F u64 f{number}(u64* data) {{ {loads} u64 sum = 0, kept[4] = {{}};\n{body}\nreturn sum; }}"
        )
    cases = "".join(f"if (which == {n}) data[0] = f{n}(data); " for n in range(functions))
    parts.append("#ifndef __CUDACC__\n#define __global__\n#endif")
    parts.append(f'extern "C" __global__ void run(u64* data, u32 which) {{ {cases} }}')
    return "\n".join(parts)


def inputs(rng):
    edges = [0, 1, 2**64 - 1, 2**31, 2**63, 0x3F800000, 0x7F800000, 0xFF7FFFFF, 0x80000001]
    edges += [0x3FF << 52, 0x7FF << 52, 0xBFF8 << 48, 0x40200000, 0x7FC00000]
    near_one = 0x3FF0_0000_3F80_0000 ^ rng.getrandbits(64) & 0x803F_FFFF_81FF_FFFF
    return [
        rng.choice([rng.choice(edges), rng.getrandbits(64), rng.getrandbits(8), near_one])
        for _ in range(VARIABLES)
    ]
