package main

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const pipelineLength = 10_000

func measureRedis(t *trial, address string) {
	background := context.Background()
	client := redis.NewClient(&redis.Options{Addr: address, ReadTimeout: time.Minute})
	go func() {
		for last := "0"; ; {
			read := &redis.XReadArgs{Streams: []string{"t", last}, Count: pipelineLength}
			for _, message := range must(client.XRead(background, read).Result())[0].Messages {
				t.check([]byte(message.Values["v"].(string)))
				last = message.ID
			}
		}
	}()

	pipeline := client.Pipeline()
	flush := func() { must(pipeline.Exec(background)) }
	t.run(func(value []byte) {
		pipeline.XAdd(background, &redis.XAddArgs{Stream: "t", Values: []any{"v", value}})
		if pipeline.Len() == pipelineLength {
			flush()
		}
	}, flush)
}
