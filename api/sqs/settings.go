package sqs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// These are the names of the attributes that the code refers to in more than one place.
const (
	fifoQueue       = "FifoQueue"
	throughputLimit = "FifoThroughputLimit"
	redrivePolicy   = "RedrivePolicy"
	redriveAllow    = "RedriveAllowPolicy"
	managedSSE      = "SqsManagedSseEnabled"
	kmsKey          = amazon.KMSKey
	kmsReuse        = "KmsDataKeyReusePeriodSeconds"
)

// view is a queue's settings, seen as SQS attributes by one caller.
type view struct {
	c    *call
	name string
	*queue.Settings
}

func (v view) extras() amazon.Extras { return amazon.Extras{Prefix: "sqs.", Settings: v.Settings} }

// setting is an attribute that can be set. show gives "" for one that is absent.
type setting struct {
	show     func(view) string
	set      func(v view, name, value string) error
	fifoOnly bool
}

var settable = map[string]setting{
	"DelaySeconds":                  duration(0, maxDelay, func(v view) *time.Duration { return &v.Delay }),
	"MessageRetentionPeriod":        duration(60, 1_209_600, func(v view) *time.Duration { return &v.Retention }),
	"ReceiveMessageWaitTimeSeconds": duration(0, maxWait, func(v view) *time.Duration { return &v.Wait }),
	"VisibilityTimeout":             duration(0, maxVisibility, func(v view) *time.Duration { return &v.Visibility }),
	"MaximumMessageSize": {
		show: func(v view) string { return decimal(v.MaxMessageBytes) },
		set: func(v view, name, value string) (err error) {
			v.MaxMessageBytes, err = amazon.ParseCount(name, value, 1024, queue.MaxMessageBytes)
			return err
		},
	},

	fifoQueue: fifoChoice("false", "true", func(v view) bool { return v.FIFO }, func(v view, on bool) { v.FIFO = on }),
	"ContentBasedDeduplication": fifoChoice("false", "true",
		func(v view) bool { return v.ContentDedup }, func(v view, on bool) { v.ContentDedup = on }),
	"DeduplicationScope": fifoChoice("queue", "messageGroup",
		func(v view) bool { return v.DedupPerGroup }, func(v view, on bool) { v.DedupPerGroup = on }),
	throughputLimit: fifoChoice("perQueue", "perMessageGroupId",
		func(v view) bool { return v.extras().Get(throughputLimit) == "true" },
		func(v view, on bool) { v.extras().Set(throughputLimit, strconv.FormatBool(on)) }),

	amazon.Policy: {
		show: func(v view) string { return v.extras().Policy() },
		set:  func(v view, _, value string) error { return v.extras().SetPolicy(value) },
	},
	redrivePolicy: {show: showRedrivePolicy, set: setRedrivePolicy},
	redriveAllow:  {show: func(v view) string { return v.extras().Get(redriveAllow) }, set: setRedriveAllow},

	managedSSE: {show: showManagedSSE, set: setManagedSSE},
	kmsKey:     {show: showKMSKey, set: setKMSKey},
	kmsReuse:   {show: showKMSReuse, set: setKMSReuse},
}

func duration(low, high int, field func(view) *time.Duration) setting {
	return setting{
		show: func(v view) string { return decimal((*field(v) + time.Second - 1) / time.Second) },
		set: func(v view, name, value string) error {
			seconds, err := amazon.ParseCount(name, value, low, high)
			*field(v) = time.Duration(seconds) * time.Second
			return err
		},
	}
}

func fifoChoice(off, on string, get func(view) bool, set func(view, bool)) setting {
	return setting{
		fifoOnly: true,
		show: func(v view) string {
			if get(v) {
				return on
			}
			return off
		},
		set: func(v view, name, value string) error {
			chosen, err := amazon.ParseChoice(name, value, off, on)
			set(v, chosen)
			return err
		},
	}
}

func unknownAttribute(name string) error {
	return invalidAttributeName.Errorf("Unknown Attribute %.100s.", name)
}

// apply sets attributes. After an error the settings are partly changed, and the caller must discard them.
func (v view) apply(attributes map[string]string) error {
	fifo := v.FIFO
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if err := v.set(name, attributes[name]); err != nil {
			return err
		}
		if v.FIFO != fifo {
			return amazon.BadValue(fifoQueue, "a queue's type cannot change")
		}
	}
	switch {
	case attributes[kmsKey] != "" && strings.EqualFold(attributes[managedSSE], "true"):
		return amazon.BadValue(kmsKey, "a queue cannot have both a key and "+managedSSE)
	case v.FIFO && v.PartitionCount() > 1 && !v.DedupPerGroup && attributes["DeduplicationScope"] != "":
		return amazon.BadValue("DeduplicationScope", "it must stay messageGroup in a queue of several partitions")
	case v.extras().Get(throughputLimit) == "true" && !v.DedupPerGroup && cmp.Or(attributes[throughputLimit], attributes["DeduplicationScope"]) != "":
		return amazon.BadValue(throughputLimit, "perMessageGroupId needs a DeduplicationScope of messageGroup")
	}
	return nil
}

func (v view) set(name, value string) error {
	s, known := settable[name]
	switch {
	case name == fifoQueue && !v.FIFO && strings.EqualFold(value, "false"):
		return nil
	case !known || s.fifoOnly && !v.FIFO:
		return unknownAttribute(name)
	}
	if err := amazon.CheckSetting(name, value, amazon.MaxSettingBytes); err != nil {
		return err
	}
	before := *v.Settings
	err := s.set(v, name, value)
	// A client may write back the value that it read, even if the native API set that outside SQS's range.
	if amazon.KindOf(err) == amazon.InvalidAttributeValue && value != "" && value == s.show(view{v.c, v.name, &before}) {
		*v.Settings = before
		return nil
	}
	return err
}

type setAttributesRequest struct {
	queueAddress
	Attributes map[string]string
}

func (r *setAttributesRequest) read(f amazon.Form) {
	r.Attributes = f.TextMap("Attribute", "Name", "Value")
}

func setQueueAttributes[Q broker.Administrator](c *call, q Q, r *setAttributesRequest) (*none, error) {
	if len(r.Attributes) == 0 {
		return nil, amazon.Missing("Attribute.Name")
	}
	err := q.Configure(c.Context(), func(s *queue.Settings) error { return view{c, q.Ref().Name, s}.apply(r.Attributes) })
	return nil, c.Audited("configure queue", q.Ref().Name, err)
}

type getAttributesRequest struct {
	queueAddress
	AttributeNames []string
}

func (r *getAttributesRequest) read(f amazon.Form) { r.AttributeNames = f.Texts("AttributeName") }

type attributesResult struct {
	Attributes textMap `json:",omitzero" xml:"Attribute"`
}

func getQueueAttributes[Q broker.Describer](c *call, q Q, r *getAttributesRequest) (*attributesResult, error) {
	info, err := q.Info(c.Context())
	if err != nil {
		return nil, err
	}
	c.Header().Set(wire.QueueIDHeader, info.Ref.ID.String())
	values := c.attributesOf(&info)
	for _, name := range r.AttributeNames {
		if _, known := values[name]; !known && name != all {
			return nil, unknownAttribute(name)
		}
	}
	result := new(attributesResult)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" && (slices.Contains(r.AttributeNames, name) || slices.Contains(r.AttributeNames, all)) {
			result.Attributes = append(result.Attributes, named[string]{name, values[name]})
		}
	}
	return result, nil
}

func (c *call) attributesOf(info *broker.Info) map[string]string {
	values := map[string]string{
		"QueueArn":                              c.arnOf(info.Ref.Name),
		"ApproximateNumberOfMessages":           decimal(info.Stats.Ready),
		"ApproximateNumberOfMessagesNotVisible": decimal(info.Stats.InFlight),
		"ApproximateNumberOfMessagesDelayed":    decimal(info.Stats.Delayed),
		"CreatedTimestamp":                      decimal(info.CreatedAt.UTC().Unix()),
		"LastModifiedTimestamp":                 decimal(info.ModifiedAt.UTC().Unix()),
	}
	for name, s := range settable {
		if info.Settings.FIFO || !s.fifoOnly {
			values[name] = s.show(view{c, info.Ref.Name, &info.Settings})
		}
	}
	return values
}
