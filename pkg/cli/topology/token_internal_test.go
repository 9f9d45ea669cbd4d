package topology

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTokensInAPathAreMaskedAndNamesAreNot(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{
		"/services/T024BE7LD/B01ABC2DE3F/q8Zr1mKp0aWx7Lc3Vt9NbY2d": "/services/xxxxx/xxxxx/xxxxx",
		"/bot/v2/hook/3f2a9c1e-77b0-4d5e-9a41-0c6de8b2f713":        "/bot/v2/hook/xxxxx",
		"/hooks/catch/1234567/b3k9xq2/":                            "/hooks/catch/1234567/xxxxx/",
		"/bot123456:AAH-f3_kQ/sendMessage?chat=1":                  "/xxxxx/sendMessage?chat=xxxxx",
	} {
		assert.Equal(t, "https://example.com"+want, maskTokens("https://example.com"+path))
		assert.True(t, hasMaskedToken("https://example.com"+want))
	}
	for _, endpoint := range []string{
		"https://a1b2c3d4e5.example.com:8443", "https://example.com/?", "https://example.com/api/v2/oauth2/orderCreatedEvents/2024-01-15",
		"https://example.com/hooks/payment_notifications/customer-1042/callbackURL.php", "arn:aws:sqs:eu-west-1:123456789012:a1b2c3",
		"acs:mns:cn-hangzhou:1234567890123456:queues/a1b2c3d4",
	} {
		assert.Equal(t, endpoint, maskTokens(endpoint))
		assert.False(t, hasMaskedToken(endpoint))
	}
}

func TestRandomTokensLookRandom(t *testing.T) {
	t.Parallel()
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	random := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []string{digits + "abcdef", digits + lower, digits + upper, digits + lower + upper, digits + lower + upper + "-_"} {
		for range 2000 {
			token := make([]byte, 24)
			for i := range token {
				token[i] = alphabet[random.IntN(len(alphabet))]
			}
			assert.True(t, looksRandom(string(token)), "%s", token)
		}
	}
}
