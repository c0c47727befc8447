package ids_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/snowflake"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// clientJobVariable turns the test binary into a process that draws IDs.
const clientJobVariable = "GORMSHARD_TEST_ID_CLIENT"

type clientJob struct {
	Recipe string
	Site   site
}

// With one worker number for all, only the ranges of time keep processes apart.
var oneWorkerSnowflake = recipe{"SnowflakeOneWorker", func(in *instance) idsource.Source {
	return own(in, must(snowflake.New(in.db(in.DSN), &snowflake.Options{Workers: []int{3}})))
}}

var clientRecipes = slices.Concat(allRecipes, []recipe{counter.buffered(), oneWorkerSnowflake})

// runClient writes IDs to standard output until it is killed or nobody reads them.
func runClient(encoded string) int {
	var job clientJob
	if json.Unmarshal([]byte(encoded), &job) != nil {
		return 2
	}
	source := recipeNamed(clientRecipes, job.Recipe).build(&instance{site: job.Site})
	for began := time.Now(); time.Since(began) < 5*time.Minute; time.Sleep(time.Millisecond) {
		drawUntilError(context.Background(), source, func(ids ...int64) {
			_ = binary.Write(os.Stdout, binary.LittleEndian, ids) // a closed pipe ends the process
		})
	}
	return 0
}

type client struct {
	process *os.Process
	own     ledger
	kill    func()
}

func startClient(t *testing.T, r recipe, s site, issued *ledger) *client {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), clientJobVariable+"="+string(must(json.Marshal(clientJob{r.name, s}))))
	cmd.Stderr = os.Stderr
	output := bufio.NewReader(must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	c := &client{process: cmd.Process}
	var reading sync.WaitGroup
	reading.Go(func() {
		for id := int64(0); binary.Read(output, binary.LittleEndian, &id) == nil; {
			issued.record(id)
			c.own.record(id)
		}
	})
	c.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		_ = cmd.Wait() // reports the kill
	})
	t.Cleanup(c.kill)
	return c
}

func TestKilledAndPausedClientsSoak(t *testing.T) {
	const idsPerStep = 1500
	eachRecipe(t, clientRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		var issued ledger
		s := r.siteIn(t, d)
		survivor := startClient(t, r, s, &issued)
		kills := rounds(2, 25)
		if r.name == oneWorkerSnowflake.name {
			kills = rounds(2, 4) // each costs ten seconds of the worker's time
		}
		for range kills {
			survivor.own.awaitCalls(t, idsPerStep)
			check(t, survivor.process.Signal(syscall.SIGSTOP))
			victim := startClient(t, r, s, &issued)
			time.Sleep(150 * time.Millisecond) // the paused one may hold a lock, so wait for no IDs yet
			check(t, survivor.process.Signal(syscall.SIGCONT))
			victim.own.awaitCalls(t, idsPerStep)
			victim.kill()
		}
		survivor.own.awaitCalls(t, idsPerStep)
		survivor.kill()
		t.Logf("%d IDs", issued.expectNoRepeat(t, r.name))
	})
}
