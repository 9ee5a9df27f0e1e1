package client_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tierq/tierq/client"
)

// This sends three messages to the server at TIERQ_URL, and consumes them.
func Example() {
	c, err := client.New(os.Getenv("TIERQ_URL"), client.Options{Token: os.Getenv("TIERQ_TOKEN")})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()
	if err := sendAndConsume(c.Queue("orders")); err != nil {
		fmt.Println(err)
	}
	// Output:
	// tea
	// rice
	// salt
}

func sendAndConsume(orders *client.Queue) error {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	if _, err := orders.Put(ctx, client.Settings{FIFO: new(true)}); err != nil {
		return err
	}
	producer := orders.Producer(client.ProducerOptions{})
	for _, text := range []string{"tea", "rice", "salt"} {
		if err := producer.SendAsync(ctx, client.Outgoing{Body: []byte(text), Group: "ada"}, nil); err != nil {
			return err
		}
	}
	if err := producer.Close(ctx); err != nil {
		return err
	}
	return orders.Consume(ctx, client.ConsumerOptions{}, func(_ context.Context, m *client.Message) error {
		fmt.Printf("%s\n", m.Body)
		if string(m.Body) == "salt" {
			stop() // a service would stop on a signal
		}
		return nil
	})
}
