package broker

type forwarding struct{}
