"""Right on one thread, and not atomic."""


def atomic_add(array, index, value):
    old = array[index]
    array[index] = old + value
    return old


def atomic_sub(array, index, value):
    old = array[index]
    array[index] = old - value
    return old


def atomic_min(array, index, value):
    old = array[index]
    array[index] = min(old, value)
    return old


def atomic_max(array, index, value):
    old = array[index]
    array[index] = max(old, value)
    return old


def atomic_exchange(array, index, value):
    old = array[index]
    array[index] = value
    return old


def atomic_cas(array, index, expected, desired):
    old = array[index]
    if old == expected:
        array[index] = desired
    return old
