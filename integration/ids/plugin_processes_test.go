package ids_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// creatorJobVariable turns the test binary into a process that creates users.
const creatorJobVariable = "GORMSHARD_TEST_CREATOR"

const creatorProcesses, creatorGoroutines, creatorShards = 4, 16, 16

type creatorJob struct {
	Recipe         string
	Site           site
	Process, Users int
}

var creatorRecipes = andBuffered(counter, lastInsertID)

// runCreator writes the users that it has created to standard output.
func runCreator(encoded string) error {
	var job creatorJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	in := &instance{site: job.Site}
	defer in.Close()
	db, err := in.program(creatorShards, recipeNamed(creatorRecipes, job.Recipe).build(in))
	if err != nil {
		return err
	}
	must(db.DB()).SetMaxIdleConns(creatorGoroutines)
	created := make([]User, job.Users)
	var next atomic.Int64
	var group errgroup.Group
	for range creatorGoroutines {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(created)); i = next.Add(1) - 1 {
				created[i].Name = fmt.Sprint(job.Process, "-", i)
				if err := db.Create(&created[i]).Error; err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(created)
}

// The processes start together on an empty database, and each migrates it.
func TestProcessesCreateEachUserOnceSoak(t *testing.T) {
	t.Parallel()
	total := rounds(400, 100_000)
	for _, r := range creatorRecipes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			testdb.Each(t, func(t *testing.T, d *testdb.Database) {
				t.Parallel()
				checkCreators(t, r, d, total)
			})
		})
	}
}

func checkCreators(t *testing.T, r recipe, d *testdb.Database, total int) {
	began := time.Now()
	created := make([][]User, creatorProcesses)
	together(t, creatorProcesses, func(i int) error {
		job := creatorJob{r.name, site{DSN: d.DSN}, i, total / creatorProcesses}
		var log bytes.Buffer
		cmd := exec.CommandContext(t.Context(), must(os.Executable()))
		cmd.Env, cmd.Stderr = append(os.Environ(), creatorJobVariable+"="+string(must(json.Marshal(job)))), &log
		cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
		output, err := cmd.Output()
		if err != nil || log.Len() > 0 { // the plugin logs an ID that it had to replace
			return fmt.Errorf("process %d ended with the error %w and logged %q", i, err, &log)
		}
		return json.Unmarshal(output, &created[i])
	})
	acknowledged := map[int64]string{}
	for _, users := range created {
		for _, user := range users {
			acknowledged[user.ID] = user.Name
		}
	}
	if stored := storedUsers(t, d.Direct, creatorShards); len(acknowledged) != total || !maps.Equal(stored, acknowledged) {
		t.Fatalf("%d creates gave %d distinct IDs, and the %d rows are not those users", total, len(acknowledged), len(stored))
	}
	t.Logf("%d users in %s", total, time.Since(began).Round(time.Second))
}
