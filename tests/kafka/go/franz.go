package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func withFranz(address, topic string, account []string) {
	ctx := context.Background()
	options := []kgo.Opt{kgo.SeedBrokers(address)}
	if len(account) > 0 {
		options = append(options, kgo.SASL(scram.Auth{User: account[0], Pass: account[1]}.AsSha256Mechanism()))
	}
	producer := must(kgo.NewClient(options...))
	must(kadm.NewClient(producer).CreateTopic(ctx, 1, 1, nil, topic))
	for _, one := range records {
		headers := []kgo.RecordHeader{{Key: "h", Value: []byte("x")}}
		sent := kgo.Record{Topic: topic, Key: []byte(one.key), Value: one.value, Headers: headers, Timestamp: one.time}
		check(producer.ProduceSync(ctx, &sent).FirstErr())
	}
	producer.Close()

	for _, count := range turns {
		reader := must(kgo.NewClient(append(options, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())...))
		for range count {
			fetches := reader.PollRecords(ctx, 1)
			check(fetches.Err())
			got := fetches.Records()[0]
			show(got.Offset, got.Key, got.Value, got.Headers[0].Key, got.Headers[0].Value, got.Timestamp)
			check(reader.CommitRecords(ctx, got))
		}
		reader.Close()
	}
}
