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

// This publishes two messages to a topic. Its subscription "billing" takes only one of them.
func ExampleTopic() {
	c, err := client.New(os.Getenv("TIERQ_URL"), client.Options{Token: os.Getenv("TIERQ_TOKEN")})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()
	if err := publishAndReceive(context.Background(), c); err != nil {
		fmt.Println(err)
	}
	// Output:
	// tea
}

func publishAndReceive(ctx context.Context, c *client.Client) error {
	events := c.Topic("events")
	if _, err := events.Put(ctx, client.Settings{}); err != nil {
		return err
	}
	if _, err := events.Subscribe(ctx, "billing", client.Settings{Filter: []byte(`{"kind": ["order"]}`)}); err != nil {
		return err
	}
	order := client.Outgoing{Body: []byte("tea"), Attributes: []client.Attribute{{Name: "kind", Value: "order"}}}
	if _, err := events.Publish(ctx, order, client.Outgoing{Body: []byte("hello")}); err != nil {
		return err
	}
	messages, _, err := c.Queue("billing").Receive(ctx, client.ReceiveOptions{Max: 10})
	for _, m := range messages {
		fmt.Printf("%s\n", m.Body)
	}
	return err
}
