// Takes "franz|sarama ADDRESS TOPIC [USER TOKEN]".
package main

import (
	"fmt"
	"log"
	"os"
	"time"
)

type record struct {
	key   string
	value []byte
	time  time.Time
}

var records = []record{
	{"a", []byte("1"), time.UnixMilli(1000)},
	{"b", nil, time.UnixMilli(2000)},
	{"c", []byte("3"), time.UnixMilli(3000)},
}

// How many records each member reads.
var turns = []int{2, 1}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func show(offset int64, key, value []byte, name string, header []byte, at time.Time) {
	if value == nil {
		value = []byte("null")
	}
	fmt.Printf("%d %s=%s %s:%s %d\n", offset, key, value, name, header, at.UnixMilli())
}

func main() {
	libraries := map[string]func(address, topic string, account []string){"franz": withFranz, "sarama": withSarama}
	libraries[os.Args[1]](os.Args[2], os.Args[3], os.Args[4:])
}
