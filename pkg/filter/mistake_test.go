package filter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestANewFilterWithAMistakeIsShownTheRightForm(t *testing.T) {
	for source, want := range map[model.Filter]string{
		tags("invoice.*"):               "TAGS STARTSWITH 'invoice.'",
		tags("a || *"):                  "no patterns",
		tags("a,b"):                     "a || b. If that really is the tag, use the SQL92 filter TAGS = 'a,b'",
		tags("a | b"):                   "a || b",
		tags("a or b"):                  "a || b",
		tags("a\r\nb"):                  "a || b",
		tags("'a' || 'b'"):              "without quotes",
		tags("amount > 100"):            "type SQL92",
		tags("amount>100"):              "type SQL92",
		tags("region in ('eu', 'us')"):  "type SQL92",
		tags("  "):                      "leave it empty",
		tags(strings.Repeat("a", 257)):  "over 256 bytes",
		sql("urgent"):                   "urgent = TRUE",
		sql("a = 1 AND NOT b"):          "b = TRUE",
		sql("a CONTAINS ''"):            "a IS NOT NULL",
		sql("NOT a IS NULL"):            "write NOT (a IS NULL)",
		sql("NOT a = TRUE"):             "write NOT (a = TRUE)",
		sql("NOT (b = 1 OR NOT a = 5)"): "write NOT (a = 5)",
	} {
		mustCompile(t, source)
		err := filter.CheckNew(source)
		require.ErrorContains(t, err, want, source)
		assert.Equal(t, model.InvalidFilter, model.CodeOf(err))
	}
}

func TestANewFilterWithoutAMistakeIsAccepted(t *testing.T) {
	for _, source := range []model.Filter{
		{}, tags("*"), tags("a ||\r\n b\n"), tags("order paid"), tags("invoice.paid"), tags("env=prod"), tags("a->b"), tags("标签"),
		sql("TAGS = 'a,b'"), sql("NOT a = 'x'"), sql("NOT a = 5 AND NOT b CONTAINS 'x'"), sql("NOT a > 1"), sql("NOT (a IS NULL)"),
		sql("NOT a = 'x' AND NOT (b IS NULL)"),
	} {
		assert.NoError(t, filter.CheckNew(source), source)
	}
}
