package lane_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

func encodeWithLibrary(m *model.Message) ([]byte, error) {
	stored := &Stored{
		Id: m.ID, Body: m.Body, Tag: m.Tag, OrderKey: m.OrderKey, Priority: int64(m.Priority),
		Sent: m.Sent.UnixMilli(), Due: m.Due.UnixMilli(), Expires: m.Expires.UnixMilli(), Offset: m.Offset,
	}
	for _, p := range m.Properties {
		stored.Properties = append(stored.Properties, &StoredProperty{Name: p.Name, Value: p.Value})
	}
	return proto.Marshal(stored)
}

func decodeWithLibrary(payload []byte) (model.Message, error) {
	var stored Stored
	err := proto.Unmarshal(payload, &stored)
	m := model.Message{
		Content: model.Content{Body: stored.Body, Tag: stored.Tag, OrderKey: stored.OrderKey, Priority: int(stored.Priority)},
		ID:      stored.Id, Sent: time.UnixMilli(stored.Sent), Due: time.UnixMilli(stored.Due), Expires: time.UnixMilli(stored.Expires), Offset: stored.Offset,
	}
	for _, p := range stored.Properties {
		m.Properties = append(m.Properties, model.Property{Name: p.Name, Value: p.Value})
	}
	return m, err
}

// BenchmarkCodec encodes and decodes a message, by hand and with generated protobuf code.
func BenchmarkCodec(b *testing.B) {
	for _, shape := range []struct{ bytes, properties int }{{256, 0}, {256, 3}, {64 << 10, 0}} {
		now := time.UnixMilli(time.Now().UnixMilli())
		message := model.Message{
			Content: model.Content{Body: bytes.Repeat([]byte("x"), shape.bytes), Tag: "paid", Priority: model.DefaultPriority},
			ID:      model.NewID(now).String(), Sent: now, Due: now, Expires: now.Add(model.Day),
		}
		for i := range shape.properties {
			message.Properties = append(message.Properties, model.Property{Name: fmt.Sprint("name", i), Value: "a value"})
		}
		run := func(way string, encode func(*model.Message) ([]byte, error), decode func([]byte) (model.Message, error)) {
			b.Run(fmt.Sprintf("bytes=%d/properties=%d/%s", shape.bytes, shape.properties, way), func(b *testing.B) {
				var decoded model.Message
				b.ReportAllocs()
				for b.Loop() {
					payload, _ := encode(&message)
					decoded, _ = decode(payload)
				}
				require.Equal(b, message, decoded)
			})
		}
		run("hand", func(m *model.Message) ([]byte, error) { return lane.Encode(m), nil }, lane.Decode)
		run("library", encodeWithLibrary, decodeWithLibrary)
	}
}
