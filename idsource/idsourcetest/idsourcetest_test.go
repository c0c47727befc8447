package idsourcetest_test

import (
	"context"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/idsourcetest"
)

const flawVariable = "GORMSHARD_TEST_FLAW"

// flawed is a source with the flaw that the check of that name is there to find.
type flawed struct {
	*idsource.Memory
	check string
}

func (f flawed) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	switch {
	case f.check == "BadCounts" && n == 0:
		return nil, nil
	case f.check == "Cancellation":
		ctx = context.WithoutCancel(ctx)
	case f.check == "Names" && len(name) > 32:
		return []int64{1, 2}, nil
	}
	ids, err := f.Memory.Reserve(ctx, name, n)
	switch {
	case f.check == "Counts" && n > 1000:
		return ids[:1000], err
	case f.check == "Overflow" && err != nil:
		return []int64{math.MinInt64}, nil
	case f.check == "LargeIDs":
		for i, id := range ids {
			ids[i] = int64(float64(id))
		}
	}
	return ids, err
}

func (f flawed) AdvancePast(ctx context.Context, name string, id int64) error {
	if f.check == "AdvancePast" {
		id--
	}
	return f.Memory.AdvancePast(ctx, name, id)
}

func flawedBackend(check string) idsourcetest.Backend {
	shared := idsource.NewMemory()
	return idsourcetest.Backend{
		Open: func(*testing.T) idsource.Source {
			if check == "Restart" || check == "ConcurrentFirstUse" {
				return flawed{idsource.NewMemory(), check}
			}
			return flawed{shared, check}
		},
		Disconnect: func(*testing.T) func() { return func() {} }, // so IDs come during the outage
	}
}

// A failing suite fails its test, so each runs in a process of its own.
func TestChecksFindTheirFlaws(t *testing.T) {
	if check := os.Getenv(flawVariable); check != "" {
		idsourcetest.Run(t, func(*testing.T) idsourcetest.Backend { return flawedBackend(check) })
		return
	}
	for check, complaint := range map[string]string{
		"Counts": "returned 1000 IDs", "BadCounts": "of 0 IDs succeeded", "ConcurrentFirstUse": "issued before", "Restart": "issued before",
		"AdvancePast": "after AdvancePast", "Cancellation": "cancelled context", "LargeIDs": "issued before",
		"Overflow": "not positive", "Names": "issued before", "Outage": "unreachable",
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name()+"/^"+check+"$")
		cmd.Env = append(os.Environ(), flawVariable+"="+check)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), complaint) {
			t.Errorf("%s did not fail with %q: %v\n%s", check, complaint, err, output)
		}
	}
}
