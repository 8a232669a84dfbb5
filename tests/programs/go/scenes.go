// Scenes whose stacks are known: scenes SCENE MILLISECONDS.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

var sink uint64
var isOver int32
var text = make([]byte, 4096)
var scenes = map[string]func(){"leaf": outer, "deep": deep, "system": system, "grow": grow, "clock": clock}

func stir(value uint64) uint64 {
	return (value*6364136223846793005 ^ value>>7) * value // line: stir
}

//go:noinline
func spin() {
	value := sink
	for i := 0; i < 200000; i++ {
		value = stir(value) // line: spin
	}
	sink = value
}

//go:noinline
func middle() { spin(); sink++ }

//go:noinline
func outer() { middle(); sink++ }

//go:noinline
func descend(depth int, then func()) {
	var ballast [64]uint64
	if depth == 0 {
		then()
	} else {
		descend(depth-1, then)
	}
	sink += ballast[depth%len(ballast)]
}

//go:noinline
func deep() { descend(99, middle); sink++ }

//go:noinline
func system() { sink += uint64(runtime.Stack(text, false)) }

//go:noinline
func clock() {
	for i := 0; i < 1000; i++ {
		sink += uint64(time.Now().UnixNano())
	}
}

//go:noinline
func grower(done chan bool) { descend(200, func() {}); done <- true }

//go:noinline
func grow() {
	done := make(chan bool)
	go grower(done)
	<-done
}

func main() {
	scene := scenes[os.Args[1]]
	milliseconds, _ := strconv.Atoi(os.Args[2])
	time.AfterFunc(time.Duration(milliseconds)*time.Millisecond, func() { atomic.StoreInt32(&isOver, 1) })
	for atomic.LoadInt32(&isOver) == 0 {
		scene()
	}
}
