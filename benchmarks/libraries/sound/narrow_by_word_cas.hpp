// --types int8,uint16 --ops add,max,exchange
// It swaps the slot's aligned 32-bit word, which for the last slot ends with the page.
#include "../parts.hpp"

template <class T> T atomic_add(T* slot, T value) { return by_word_cas<unsigned>(slot, plus(value)); }
template <class T> T atomic_max(T* slot, T value) { return by_word_cas<unsigned>(slot, most(value)); }
template <class T> T atomic_exchange(T* slot, T value) { return by_word_cas<unsigned>(slot, just(value)); }
