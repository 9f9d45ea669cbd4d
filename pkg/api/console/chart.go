package console

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/metric"
)

// A chart's own coordinates. The style sheet stretches them.
const (
	barPitch    = 10
	barWidth    = 8
	chartHeight = 100
	// lowestBar keeps a lone failure visible beside thousands.
	lowestBar = 3
)

// layer is one colour of a chart, with a count for each bar.
type layer struct {
	tone   tone
	counts []int64
}

func (l layer) sum() (sum int64) {
	for _, n := range l.counts {
		sum += n
	}
	return sum
}

// bars stacks layers from the bottom, and returns the highest stack too. Tip describes one bar.
func bars(label string, tip func(bar int) string, layers ...layer) (chart g.Node, peak int64) {
	stacks := make([]int64, len(layers[0].counts))
	for _, l := range layers {
		for i, n := range l.counts {
			stacks[i] += n
		}
	}
	peak = slices.Max(stacks)
	rect := func(class string, bar, top, height int) g.Node {
		return g.El("rect", h.Class(class), g.Attr("x", strconv.Itoa(bar*barPitch+1)), g.Attr("y", strconv.Itoa(top)),
			h.Width(strconv.Itoa(barWidth)), h.Height(strconv.Itoa(height)))
	}
	var drawn g.Group
	for i, stack := range stacks {
		if stack == 0 {
			continue
		}
		parts, top := g.Group{h.TitleEl(g.Text(tip(i))), rect("slot", i, 0, chartHeight)}, chartHeight
		for _, l := range layers {
			if n := l.counts[i]; n > 0 {
				height := max(int(n*int64(chartHeight-lowestBar*(len(layers)-1))/peak), lowestBar)
				top -= height
				parts = append(parts, rect(string(l.tone), i, top, height))
			}
		}
		drawn = append(drawn, g.El("g", parts))
	}
	return h.SVG(g.Attr("viewBox", fmt.Sprintf("0 0 %d %d", len(stacks)*barPitch, chartHeight)), g.Attr("preserveAspectRatio", "none"),
		h.Role("img"), h.Aria("label", label), drawn), peak
}

// period is a span of time that a chart of pushes can show.
type period struct {
	name, label string
	history.Period
}

var periods = []period{
	{"3h", "3 hours", history.Period{Step: history.CountStep, Steps: 36}},
	{"24h", "24 hours", history.Period{Step: 30 * time.Minute, Steps: 48}},
	{"7d", "7 days", history.Period{Step: 3 * time.Hour, Steps: 56}},
}

// pushChart shows the successes and failures of a subscription, or of all those of a topic.
func pushChart(c *call, s *inspect.Standing) (g.Node, error) {
	if s.Topic == nil || s.Group != nil || s.Topic.NoHistory {
		return nil, nil
	}
	chosen := periods[1]
	if short := periods[0]; time.Since(metaOf(s).Created) < short.Step*time.Duration(short.Steps) {
		chosen = short
	}
	if i := slices.IndexFunc(periods, func(p period) bool { return p.name == c.query.Get("period") }); i >= 0 {
		chosen = periods[i]
	}
	counts, err := c.broker.Inspector.PushCounts(c.Context(), c.who, s.Ref, chosen.Period)
	if err != nil {
		return nil, err
	}
	delivered, failed := layer{tone: good}, layer{tone: bad}
	for _, count := range counts {
		delivered.counts, failed.counts = append(delivered.counts, count.Delivered), append(failed.counts, count.Failed)
	}
	chart, peak := bars("Attempts that succeeded and failed in the last "+chosen.label, func(i int) string {
		return fmt.Sprintf("From %s: %s delivered, %s failed", timestamp(counts[i].At), number(counts[i].Delivered), number(counts[i].Failed))
	}, delivered, failed)
	key := func(l layer, label string) g.Node {
		return h.Span(h.Class("key "+string(l.tone)), h.Strong(g.Text(number(l.sum()))), g.Text(" "+label))
	}
	return h.Figure(h.Class("card chart outcomes"),
		h.FigCaption(key(delivered, "delivered"), key(failed, "failed attempts"), pills("Periods", g.Map(periods, func(p period) g.Node {
			return navLink(c.changed("period", p.name), c.changed("period", chosen.name), p.label)
		}))),
		chart,
		h.Div(h.Class("axis"), when(counts[0].At), h.Span(g.Text("a bar is "+exactly(chosen.Step)+", the highest "+number(peak))), h.Span(g.Text("now"))),
	), nil
}

func accountCharts(c *call) g.Node {
	// The counts are the whole account's, which is more than a key with a prefix may know.
	if c.host.History == nil || c.who.Prefix != "" {
		return nil
	}
	return g.Group{
		h.H2(g.Text("Last hour")),
		h.Div(h.Class("tiles"),
			minuteChart(c, "Sent or published", busy, metric.Sent, metric.Published),
			minuteChart(c, "Delivered", good, metric.Acknowledged, metric.Pushed),
			minuteChart(c, "Failed pushes", bad, metric.PushFailed),
			minuteChart(c, "New dead letters", warn, metric.DeadLettered),
		),
		h.P(h.Small(g.Text("A bar is a minute, as this server has counted since it started."))),
	}
}

func minuteChart(c *call, title string, shade tone, counters ...metric.Counter) g.Node {
	minutes := layer{shade, make([]int64, metric.Minutes)}
	for _, counter := range counters {
		for i, n := range c.host.History.LastHour(c.who.Account, counter) {
			minutes.counts[i] += n
		}
	}
	chart, peak := bars(title+" in each minute of the last hour", func(i int) string {
		return fmt.Sprintf("%s, %d min ago", number(minutes.counts[i]), metric.Minutes-1-i)
	}, minutes)
	return h.Figure(h.Class("card tile chart"),
		h.FigCaption(muted(title), h.Strong(g.Text(number(minutes.sum())))), chart, h.Small(g.Text("peak "+number(peak)+" a minute")))
}
