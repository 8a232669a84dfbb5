package main

/*
extern void calledBack(void);
static volatile unsigned long c_sink;
static __attribute__((noinline)) void c_spin(void) { for (int i = 0; i < 500000; i++) c_sink += i; }
static __attribute__((noinline)) void c_middle(void) { c_spin(); c_sink++; }
static __attribute__((noinline)) void c_relay(void) { calledBack(); c_sink++; }
*/
import "C"

//go:noinline
func intoC() { C.c_middle(); sink++ }

//go:noinline
func throughC() { C.c_relay(); sink++ }

//export calledBack
func calledBack() { middle(); sink++ }

func init() {
	scenes["c"] = intoC
	scenes["callback"] = throughC
}
