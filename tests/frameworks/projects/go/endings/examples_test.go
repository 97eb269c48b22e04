package endings_test

import "fmt"

func Example_right() {
	fmt.Println("a")
	// Output: a
}

func Example_wrong() {
	fmt.Println("a")
	// Output: b
}

func Example_onlyCompiled() { panic("it has no output, so go never runs it") }
