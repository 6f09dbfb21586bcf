package houserules

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const day = 24 * time.Hour

// QuietHours are the part of each day, by the clock on the wall, in which
// nothing is to be sent. The zero value has none.
type QuietHours struct {
	from, until time.Duration // after midnight
}

// ParseQuietHours reads a range such as "22:00-08:00". It takes in its start, and not its end.
func ParseQuietHours(s string) (QuietHours, error) {
	from, until, _ := strings.Cut(strings.ReplaceAll(s, "–", "-"), "-")
	var q QuietHours
	var fromErr, untilErr error
	q.from, fromErr = parseClock(from)
	q.until, untilErr = parseClock(until)
	if fromErr != nil || untilErr != nil {
		return QuietHours{}, errors.New(`it must be two times on the 24-hour clock, such as "22:00-08:00"`)
	}
	if q.from == q.until {
		return QuietHours{}, errors.New("it must end at another time than it starts; to send nothing at all, pause")
	}
	return q, nil
}

func parseClock(s string) (time.Duration, error) {
	if s = strings.TrimSpace(s); s == "24:00" {
		return 0, nil
	}
	t, err := time.Parse("15:04", s)
	return sinceMidnight(t), err
}

func sinceMidnight(t time.Time) time.Duration {
	h, m, s := t.Clock()
	return time.Duration(h)*time.Hour + time.Duration(m)*time.Minute + time.Duration(s)*time.Second + time.Duration(t.Nanosecond())
}

// String returns what [ParseQuietHours] reads.
func (q QuietHours) String() string {
	var midnight time.Time
	return midnight.Add(q.from).Format("15:04") + "-" + midnight.Add(q.until).Format("15:04")
}

// Next returns the first moment, from t on, at which the clocks in zone show a
// time that is not quiet.
func (q QuietHours) Next(t time.Time, zone *time.Location) time.Time {
	if q == (QuietHours{}) {
		return t
	}
	for {
		local := t.In(zone)
		elapsed, length := (sinceMidnight(local)-q.from+day)%day, (q.until-q.from+day)%day
		if elapsed >= length {
			return t
		}
		t = t.Add(length - elapsed)
		// If the clocks change before then, look at them again when they do.
		if _, change := local.ZoneBounds(); change.After(local) && change.Before(t) {
			t = change.In(t.Location())
		}
	}
}

// ParseTime reads a date and a time of day. One with no offset is read in zone,
// and is refused if zone is nil or its clocks skip or repeat that time.
func ParseTime(s string, zone *time.Location) (time.Time, error) {
	typed := strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(layout+offset, typed); err == nil {
				return t, nil
			}
		}
		if wall, err := time.Parse(layout, typed); err == nil {
			return inZone(wall, zone)
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a date and a time, such as 2027-02-01T09:00:00+01:00", s)
}

// inZone returns the moment at which zone's clocks show what UTC's show at wall.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	shown := wall.Format("2006-01-02T15:04:05")
	if zone == nil {
		return time.Time{}, fmt.Errorf("%s has no zone, and the policy has no timezone; add an offset, as in %[1]sZ or %[1]s+01:00", shown)
	}
	var moments []time.Time
	for _, nearby := range []time.Time{wall.Add(-day), wall.Add(day)} {
		_, offset := nearby.In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == offset {
			moments = append(moments, t)
		}
	}
	if moments == nil {
		return time.Time{}, fmt.Errorf("the clocks in %s skip %s; give another time", zone, shown)
	}
	if first, last := moments[0], moments[len(moments)-1]; !first.Equal(last) {
		return time.Time{}, fmt.Errorf("the clocks in %s show %s twice; write %s or %s", zone, shown, first.Format(time.RFC3339), last.Format(time.RFC3339))
	}
	return moments[0], nil
}
