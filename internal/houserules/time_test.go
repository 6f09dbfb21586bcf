package houserules_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/houserules"
)

func zone(t *testing.T, name string) *time.Location {
	l, err := time.LoadLocation(name)
	require.NoError(t, err)
	return l
}

func at(t *testing.T, s string) time.Time {
	moment, err := time.Parse(time.RFC3339, s)
	require.NoError(t, err)
	return moment
}

// In 2027 London's clocks go from 01:00 to 02:00 on 28 March, and from 02:00 to 01:00 on 31 October.
func TestQuietHoursEndByTheClockOnTheWall(t *testing.T) {
	for _, c := range []struct{ name, hours, now, want string }{
		{"just before", "22:00-08:00", "2027-01-10T21:59:59Z", "2027-01-10T21:59:59Z"},
		{"at the start", "22:00-08:00", "2027-01-10T22:00:00Z", "2027-01-11T08:00:00Z"},
		{"after midnight", "22:00 – 8:00", "2027-01-11T07:59:59.5Z", "2027-01-11T08:00:00Z"},
		{"at the end", "22:00-08:00", "2027-01-11T08:00:00Z", "2027-01-11T08:00:00Z"},
		{"within one day", "12:00-13:30", "2027-07-01T12:10:00+01:00", "2027-07-01T13:30:00+01:00"},
		{"until midnight", "20:00-24:00", "2027-01-10T21:00:00Z", "2027-01-11T00:00:00Z"},
		{"the short night", "22:00-08:00", "2027-03-27T23:00:00Z", "2027-03-28T08:00:00+01:00"},
		{"the long night", "22:00-08:00", "2027-10-30T23:00:00+01:00", "2027-10-31T08:00:00Z"},
		{"an end that is skipped", "22:00-01:30", "2027-03-27T23:00:00Z", "2027-03-28T02:00:00+01:00"},
		{"an end that comes twice", "22:00-01:30", "2027-10-30T23:00:00+01:00", "2027-10-31T01:30:00+01:00"},
		{"its second time", "22:00-01:30", "2027-10-31T01:10:00Z", "2027-10-31T01:30:00Z"},
		{"an end as the clocks go back", "22:00-02:00", "2027-10-30T23:00:00+01:00", "2027-10-31T02:00:00Z"},
	} {
		q, err := houserules.ParseQuietHours(c.hours)
		require.NoError(t, err, c.name)
		assert.Equal(t, at(t, c.want).UTC(), q.Next(at(t, c.now), zone(t, "Europe/London")).UTC(), c.name)
		again, err := houserules.ParseQuietHours(q.String())
		require.NoError(t, err)
		assert.Equal(t, q, again)
	}
	for _, bad := range []string{"", "22:00", "10pm-8am", "22-8", "25:00-08:00", "08:00-08:00", "00:00-24:00"} {
		_, err := houserules.ParseQuietHours(bad)
		assert.Error(t, err, bad)
	}
}

// Lord Howe changes by half an hour, and Santiago at midnight.
func TestQuietHoursAgreeWithWatchingTheClock(t *testing.T) {
	for name, change := range map[string]string{"Australia/Lord_Howe": "2027-04-03T15:00:00Z", "America/Santiago": "2027-09-05T04:00:00Z", "America/New_York": "2027-11-07T06:00:00Z"} {
		where := zone(t, name)
		for _, hours := range [][2]string{{"22:00", "00:30"}, {"23:00", "01:45"}, {"21:15", "08:00"}} {
			q, err := houserules.ParseQuietHours(hours[0] + "-" + hours[1])
			require.NoError(t, err)
			for step := -60; step < 60; step++ {
				now := at(t, change).Add(time.Duration(step) * 15 * time.Minute)
				want := now
				for shown := want.In(where).Format("15:04"); shown >= hours[0] || shown < hours[1]; shown = want.In(where).Format("15:04") {
					want = want.Add(15 * time.Minute)
				}
				require.Equal(t, want, q.Next(now, where), "%s %v at %v", name, hours, now)
			}
		}
	}
}

func TestParseTime(t *testing.T) {
	london := zone(t, "Europe/London")
	for typed, want := range map[string]string{
		"2027-07-01T09:00:00+02:00": "2027-07-01T07:00:00Z",
		"2027-07-01T09:00:00+0200":  "2027-07-01T07:00:00Z",
		"2027-07-01 09:00:00+02":    "2027-07-01T07:00:00Z",
		" 2027-07-01t09:00z":        "2027-07-01T09:00:00Z",
		"2027-07-01T09:00:00.000Z":  "2027-07-01T09:00:00Z",
		"2027-07-01 09:00":          "2027-07-01T08:00:00Z",
		"2027-03-28T02:00:00":       "2027-03-28T01:00:00Z",
		"2027-10-31T00:59":          "2027-10-30T23:59:00Z",
	} {
		got, err := houserules.ParseTime(typed, london)
		require.NoError(t, err, typed)
		assert.Equal(t, at(t, want), got.UTC(), typed)
	}
	for typed, want := range map[string]string{
		"2027-03-28T01:30": "skip 2027-03-28T01:30:00",
		"2027-10-31T01:30": "write 2027-10-31T01:30:00+01:00 or 2027-10-31T01:30:00Z",
		"2027-07-01":       "is not a date and a time",
		"01/02/2027 09:00": "is not a date and a time",
	} {
		_, err := houserules.ParseTime(typed, london)
		assert.ErrorContains(t, err, want, typed)
	}
	_, err := houserules.ParseTime("2027-07-01T09:00:00", nil)
	assert.ErrorContains(t, err, "has no zone")
}
