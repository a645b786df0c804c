package main

import (
	"context"

	"github.com/IBM/sarama"
)

type member struct{ count int }

func (member) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for range m.count {
		got := <-claim.Messages()
		show(got.Offset, got.Key, got.Value, string(got.Headers[0].Key), got.Headers[0].Value, got.Timestamp)
		session.MarkMessage(got, "")
	}
	session.Commit()
	return nil
}

func withSarama(address, topic string, account []string) {
	brokers := []string{address}
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Compression = sarama.CompressionSnappy
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if len(account) > 0 {
		config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, account[0], account[1]
	}
	admin := must(sarama.NewClusterAdmin(brokers, config))
	check(admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false))
	producer := must(sarama.NewSyncProducer(brokers, config))
	for _, one := range records {
		headers := []sarama.RecordHeader{{Key: []byte("h"), Value: []byte("x")}}
		sent := sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(one.key), Value: sarama.ByteEncoder(one.value), Headers: headers, Timestamp: one.time}
		_, _, err := producer.SendMessage(&sent)
		check(err)
	}

	for _, count := range turns {
		group := must(sarama.NewConsumerGroup(brokers, topic, config))
		check(group.Consume(context.Background(), []string{topic}, member{count}))
		check(group.Close())
	}
}
