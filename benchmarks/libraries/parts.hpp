// Right building blocks for the small libraries in the folders beside this file.
//
// Each of those begins with the options that check it, and then says what is wrong or unusual in
// it. Unless it is sound, its third line has words that the report must use.
#pragma once

#include <cstdint>
#include <cstring>

#ifndef ATOMICBENCH_ORDER
#define ATOMICBENCH_ORDER __ATOMIC_RELAXED
#endif

template <class T> T peek(T* slot) { return *static_cast<volatile T*>(slot); }
template <class T> void poke(T* slot, T value) { *static_cast<volatile T*>(slot) = value; }

template <class T> bool swap_in(T* slot, T& old, T value) {
  return __atomic_compare_exchange(slot, &old, &value, false, ATOMICBENCH_ORDER, __ATOMIC_RELAXED);
}

template <class T, class Next> T by_cas(T* slot, Next next) {
  T old = peek(slot);
  while (!swap_in(slot, old, T(next(old)))) {}
  return old;
}

template <class T, class Next> T with_no_guard(T* slot, Next next) {
  const T old = peek(slot);
  poke(slot, T(next(old)));
  return old;
}

struct SpinLock {
  bool held = false;
  void lock() { while (__atomic_test_and_set(&held, __ATOMIC_ACQUIRE)) {} }
  void unlock() { __atomic_clear(&held, __ATOMIC_RELEASE); }
};

template <class Lock, class T, class Next> T under(Lock& lock, T* slot, Next next) {
  lock.lock();
  const T old = with_no_guard(slot, next);
  lock.unlock();
  return old;
}

// A slot as a part of the aligned word that holds it.
template <class Word, class T> struct Field {
  Word* word;
  std::size_t offset;

  explicit Field(T* slot) : offset(reinterpret_cast<std::uintptr_t>(slot) % sizeof(Word)) {
    word = reinterpret_cast<Word*>(reinterpret_cast<char*>(slot) - offset);
  }
  T in(Word whole) const {
    T part;
    std::memcpy(&part, reinterpret_cast<char*>(&whole) + offset, sizeof part);
    return part;
  }
  Word with(Word whole, T part) const {
    std::memcpy(reinterpret_cast<char*>(&whole) + offset, &part, sizeof part);
    return whole;
  }
};

template <class Word, class T, class Next> T by_word_cas(T* slot, Next next) {
  const Field<Word, T> field(slot);
  return field.in(by_cas(field.word, [&](Word old) { return field.with(old, next(field.in(old))); }));
}

template <class T> auto plus(T value) { return [=](T old) { return T(old + value); }; }
template <class T> auto least(T value) { return [=](T old) { return value < old ? value : old; }; }
template <class T> auto most(T value) { return [=](T old) { return old < value ? value : old; }; }
template <class T> auto just(T value) { return [=](T) { return value; }; }
