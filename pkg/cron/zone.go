package cron

import (
	_ "embed"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Lambda and a bare container have no zones of their own

	"github.com/kurir-mq/kurir/pkg/model"
)

//go:generate sh -c "unzip -Z1 $GOROOT/lib/time/zoneinfo.zip > zones.txt"

// spellings has the name of each zone that Go knows, which Go itself cannot list. A newer zone must be
// given with its capitals.
//
//go:embed zones.txt
var spellings string

var (
	zones sync.Map // of a name to its *time.Location
	// zoneName leaves out the other files that a host keeps among its zones.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)
)

func loadZone(name string) (*time.Location, error) {
	if zone, known := zones.Load(name); known {
		return zone.(*time.Location), nil
	}
	for spelling := range strings.FieldsSeq(spellings) {
		if strings.EqualFold(name, spelling) && name != spelling {
			return loadZone(spelling)
		}
	}
	if name != "Local" && len(name) <= model.MaxKeyLength && zoneName.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, model.Errorf(model.InvalidArgument,
		"the time zone %.64q is unknown: give an IANA name, such as Asia/Jakarta or America/New_York", name)
}
