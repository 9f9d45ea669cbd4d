package mns

import (
	"bytes"
	"crypto/md5"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
)

type libraryBatch struct {
	XMLName xml.Name `xml:"http://mns.aliyuncs.com/doc/v1 Messages"`
	Message []libraryMessage
}

type libraryMessage struct {
	MessageID                                                              string `xml:"MessageId"`
	ReceiptHandle, MessageBodyMD5                                          string
	MessageBody                                                            []byte
	NextVisibleTime, EnqueueTime, FirstDequeueTime, DequeueCount, Priority int64
}

// BenchmarkAnswer writes the answer to a receive of ten messages, with writer and with encoding/xml.
func BenchmarkAnswer(b *testing.B) {
	const batch = 10
	for _, size := range []int{256, 64 << 10} {
		now := time.Now()
		d := &model.Delivery{
			Message: model.Message{ID: model.NewID(now).String(), Sent: now, Content: model.Content{Body: bytes.Repeat([]byte("x"), size)}},
			Receipt: strings.Repeat("r", 80), Visible: now, FirstReceived: now,
		}
		var byWriter, byLibrary libraryBatch
		b.Run(fmt.Sprintf("bytes=%d/writer", size), func(b *testing.B) {
			c := &call{}
			b.ReportAllocs()
			for b.Loop() {
				c.out.begin("Messages")
				for range batch {
					c.out.open("Message")
					c.writeDelivery(d)
					c.out.close("Message")
				}
			}
			require.NoError(b, xml.Unmarshal(c.out.finish(), &byWriter))
		})
		b.Run(fmt.Sprintf("bytes=%d/library", size), func(b *testing.B) {
			var out bytes.Buffer
			b.ReportAllocs()
			for b.Loop() {
				document := libraryBatch{Message: make([]libraryMessage, batch)}
				for i := range document.Message {
					sum, ms := md5.Sum(d.Body), now.UnixMilli()
					document.Message[i] = libraryMessage{
						MessageID: d.ID, ReceiptHandle: d.Receipt, MessageBodyMD5: string(model.AppendUpperHex(nil, sum[:])), MessageBody: d.Body,
						NextVisibleTime: ms, EnqueueTime: ms, FirstDequeueTime: ms,
					}
				}
				out.Reset()
				require.NoError(b, xml.NewEncoder(&out).Encode(&document))
			}
			require.NoError(b, xml.Unmarshal(out.Bytes(), &byLibrary))
		})
		if byWriter.Message != nil && byLibrary.Message != nil {
			require.Equal(b, byLibrary, byWriter)
		}
	}
}
