// Measures NATS JetStream or Redis Streams once, and prints JSON.
// usage: peers nats|redis DIRECTORY|ADDRESS sync|default SECONDS RATE
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"math/rand"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	recordBytes = 100
	mostRecords = 20_000_000
	slicesCount = 16_384
)

// trial is the work of runnel bench: numbered records are written, and each one is checked.
type trial struct {
	length    time.Duration
	rate      int64 // 0 is as fast as possible
	noise     []byte
	start     time.Time
	checked   atomic.Int64
	lastRead  time.Time
	latencies []time.Duration
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func (t *trial) slice(number int64) []byte { return t.noise[number*131%slicesCount:][:recordBytes] }

func (t *trial) intended(number int64) time.Time {
	return t.start.Add(time.Duration(number) * time.Second / time.Duration(t.rate))
}

func (t *trial) check(value []byte) {
	number := t.checked.Load()
	if int64(binary.LittleEndian.Uint64(value)) != number || !bytes.Equal(value[8:], t.slice(number)[8:]) {
		log.Fatalf("record %d is not what was written", number)
	}
	t.lastRead = time.Now()
	if t.rate > 0 {
		t.latencies = append(t.latencies, t.lastRead.Sub(t.intended(number)))
	}
	t.checked.Add(1)
}

// run writes, and waits until the reader, which must be running, has checked it all.
func (t *trial) run(send func([]byte), flush func()) {
	if t.rate > 0 {
		runtime.LockOSThread()
	}
	t.start = time.Now()
	var number int64
	for ; number < mostRecords && time.Since(t.start) < t.length; number++ {
		value := slices.Clone(t.slice(number))
		binary.LittleEndian.PutUint64(value, uint64(number))
		// Go's own timers can be a millisecond late, which would count as latency.
		for t.rate > 0 && time.Until(t.intended(number)) > 0 {
			wait := syscall.NsecToTimespec(int64(time.Until(t.intended(number))))
			_ = syscall.Nanosleep(&wait, nil)
		}
		send(value)
	}
	flush()
	for t.checked.Load() != number {
		time.Sleep(time.Millisecond)
	}
	slices.Sort(t.latencies)
	fmt.Printf(`{"records_per_second": %f, "latency_us": {"p50": %d, "p99": %d}}`+"\n",
		float64(number)/t.lastRead.Sub(t.start).Seconds(), t.percentile(50), t.percentile(99))
}

func (t *trial) percentile(percent int) int64 {
	if len(t.latencies) == 0 {
		return 0
	}
	return t.latencies[len(t.latencies)*percent/100].Microseconds()
}

func main() {
	t := &trial{
		length: time.Duration(must(strconv.Atoi(os.Args[4]))) * time.Second,
		rate:   int64(must(strconv.Atoi(os.Args[5]))),
		noise:  make([]byte, slicesCount+recordBytes),
	}
	rand.New(rand.NewSource(1)).Read(t.noise)
	if os.Args[1] == "nats" {
		measureNats(t, os.Args[2], os.Args[3] == "sync")
	} else {
		measureRedis(t, os.Args[2])
	}
}
