package policy

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// decode stores a value from TOML or JSON in the setting that to points
// at. A number must be positive, because a guard takes zero for its default.
func decode(value, to any) (err error) {
	switch to := to.(type) {
	case *string:
		return as(value, to, "text in quotes")
	case *bool:
		return as(value, to, "true or false, without quotes")
	case *float64:
		if *to, err = strconv.ParseFloat(fmt.Sprint(value), 64); err != nil || !(*to > 0) {
			return errors.New("it must be a number that is more than 0")
		}
	case *int:
		var n float64
		if decode(value, &n) != nil || n != math.Trunc(n) {
			return errors.New("it must be a whole number that is more than 0")
		}
		*to = int(min(n, math.MaxInt32))
	case *[]string:
		var list []any
		err = as(value, &list, `a list, such as ["one", "two"]`)
		*to = make([]string, len(list))
		for i := 0; i < len(list) && err == nil; i++ {
			err = as(list[i], &(*to)[i], "a list of texts in quotes")
		}
	case *[]batchctx.Kind:
		*to, err = choices[batchctx.Kind](value)
	case *[]houserules.Feature:
		*to, err = choices[houserules.Feature](value)
	case **bool:
		*to = new(bool)
		return decode(value, *to)
	case *houserules.Verdict:
		*to, err = oneOf(value, houserules.Verdicts()...)
	case *houserules.QuietHours:
		*to, err = houserules.ParseQuietHours(fmt.Sprint(value))
	case **time.Location:
		*to, err = timezone(fmt.Sprint(value))
	case *Services:
		if err = decode(value, (*[]string)(to)); err == nil {
			err = to.validate()
		}
	case *guards.KindSet:
		var kinds []batchctx.Kind
		if err = decode(value, &kinds); err == nil && len(kinds) == 0 {
			err = errors.New(`it must name a kind; to stop the guard, set mode = "off"`)
		}
		*to = guards.Kinds(kinds...)
	case *guards.Repostable:
		*to = guards.Repostable(Key(fmt.Sprint(value)))
		if *to == "" {
			err = errors.New("it must not be blank")
		}
	case *time.Duration:
		*to, err = duration(fmt.Sprint(value))
	case *time.Time:
		*to, err = date(value)
	case *Mode:
		*to, err = oneOf(value, Refuse, Ask, Observe, Off)
	case *Waiting:
		*to, err = oneOf(value, WaitingError, WaitingAccept)
	case *Approval:
		*to, err = oneOf(value, ApproveAll, ApproveAddressed, ApproveNone)
	default:
		return fmt.Errorf("a %T cannot be set by a policy", to)
	}
	return err
}

// encode returns a setting in the form that decode takes.
func encode(setting reflect.Value) any {
	switch v := setting.Interface().(type) {
	case time.Duration:
		return plain.Duration(v)
	case guards.KindSet:
		return v.List()
	case float64:
		return min(v, math.MaxFloat64) // JSON has no infinity.
	default:
		return v
	}
}

func as[T any](value any, to *T, want string) error {
	v, ok := value.(T)
	if *to = v; !ok {
		return errors.New("it must be " + want)
	}
	return nil
}

func duration(s string) (time.Duration, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	d, err := time.ParseDuration(s)
	if days, ok := strings.CutSuffix(s, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d < time.Millisecond {
		return 0, errors.New(`it must be a length of time in quotes, such as "90m", "24h" or "7d"`)
	}
	return d, nil
}

// date takes a time with no zone as UTC, so that every process that shares the
// file ends a trial at the same moment.
func date(value any) (time.Time, error) {
	if t, ok := value.(time.Time); ok {
		return t.UTC(), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, fmt.Sprint(value)); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errors.New("it must be a date, such as 2027-02-01")
}

// choices reads a list of names, in any letter case. Whoever takes them checks them.
func choices[T ~string](value any) (all []T, err error) {
	var names []string
	err = decode(value, &names)
	for _, name := range names {
		all = append(all, T(Key(name)))
	}
	return all, err
}

// oneOf returns the choice that value spells.
func oneOf[T ~string](value any, choices ...T) (T, error) {
	got := fmt.Sprint(value)
	if i := slices.Index(choices, T(Key(got))); i >= 0 {
		return choices[i], nil
	}
	return "", fmt.Errorf("there is no choice %.40q; %s", got, plain.Suggest(Key(got), choices))
}
