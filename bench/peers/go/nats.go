package main

import (
	"bytes"
	"context"
	"log"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The server runs in this process, and both clients reach it over loopback.
func measureNats(t *trial, directory string, syncAlways bool) {
	broker := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: directory, SyncAlways: syncAlways, NoSigs: true,
	}))
	broker.Start()
	defer broker.Shutdown()
	if !broker.ReadyForConnections(30 * time.Second) {
		log.Fatal("NATS did not start")
	}
	failed := func(_ jetstream.JetStream, _ *nats.Msg, err error) { log.Fatal(err) }
	writer := must(jetstream.New(must(nats.Connect(broker.ClientURL())),
		jetstream.WithPublishAsyncMaxPending(4096), jetstream.WithPublishAsyncErrHandler(failed)))
	reader := must(jetstream.New(must(nats.Connect(broker.ClientURL()))))

	background := context.Background()
	stream := must(reader.CreateStream(background, jetstream.StreamConfig{Name: "t", Storage: jetstream.FileStorage, AllowAtomicPublish: syncAlways}))
	consumer := must(stream.OrderedConsumer(background, jetstream.OrderedConsumerConfig{}))
	reading := must(consumer.Consume(func(message jetstream.Msg) { t.check(message.Data()) }, jetstream.PullMaxMessages(20_000)))
	defer reading.Stop()

	// Batches are far faster when each write is synced, and slower when none is.
	if syncAlways {
		publishInBatches(t, writer.Conn())
		return
	}
	patient := jetstream.WithStallWait(time.Minute)
	t.run(func(value []byte) { must(writer.PublishAsync("t", value, patient)) }, func() { <-writer.PublishAsyncComplete() })
}

// Atomic batches of the server's largest default size.
func publishInBatches(t *trial, connection *nats.Conn) {
	var values [][]byte
	batches := 0
	flush := func() {
		batches++
		for index, value := range values {
			message := &nats.Msg{Subject: "t", Data: value, Header: nats.Header{
				"Nats-Batch-Id": {strconv.Itoa(batches)}, "Nats-Batch-Sequence": {strconv.Itoa(index + 1)},
			}}
			if index+1 < len(values) {
				must(0, connection.PublishMsg(message))
				continue
			}
			message.Header.Set("Nats-Batch-Commit", "1")
			if answer := must(connection.RequestMsg(message, time.Minute)).Data; bytes.Contains(answer, []byte(`"error"`)) {
				log.Fatalf("%s", answer)
			}
		}
		values = values[:0]
	}
	t.run(func(value []byte) {
		if values = append(values, value); len(values) == 1000 {
			flush()
		}
	}, flush)
}
