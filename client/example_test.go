package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/tierq/tierq/client"
)

// This needs a running "tierq serve". It sends three messages, and prints them until it is interrupted.
func Example() {
	c, err := client.New("http://127.0.0.1:9324", client.Options{Token: os.Getenv("TIERQ_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	if err := sendAndConsume(c.Queue("orders")); err != nil {
		log.Fatal(err)
	}
}

func sendAndConsume(orders *client.Queue) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if _, err := orders.Put(ctx, client.Settings{}); err != nil {
		return err
	}
	producer := orders.Producer(client.ProducerOptions{})
	for _, text := range []string{"tea", "rice", "salt"} {
		if err := producer.SendAsync(ctx, client.Outgoing{Body: []byte(text)}, nil); err != nil {
			return err
		}
	}
	if err := producer.Close(ctx); err != nil {
		return err
	}
	return orders.Consume(ctx, client.ConsumerOptions{}, func(_ context.Context, m *client.Message) error {
		fmt.Printf("%s\n", m.Body)
		return nil
	})
}
