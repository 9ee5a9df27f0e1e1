// Command outside sends a message and prints what it receives, as a program of another module would.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tierq/tierq/client"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	q := must(client.New(os.Args[1], client.Options{})).Queue("orders")
	must(q.Put(ctx, client.Settings{Visibility: new(client.Seconds(60))}))
	must(q.Send(ctx, client.Outgoing{Body: []byte("hello")}))
	messages, _, err := q.Receive(ctx, client.ReceiveOptions{})
	for _, m := range must(messages, err) {
		fmt.Printf("%s, %d failed\n", m.Body, len(must(q.Ack(ctx, m.Receipt))))
	}
}
