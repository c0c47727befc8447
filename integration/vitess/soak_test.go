package vitess_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type soakAccount struct {
	ID, Balance int64
}

// A soakTransfer is keyed by text, so Vitess commits the lookup of its ID before the row.
type soakTransfer struct {
	ID                   int64
	Ref                  string `gorm:"size:40"`
	Payer, Payee, Amount int64
}

// A soakNote has no lookup, so a statement for one is a plain autocommit on one shard.
type soakNote struct {
	ID  int64
	Ref string `gorm:"size:40"`
}

const (
	soakAccounts, soakBalance = 200, 1000
	soakWriters               = 8
	// No kill begins after soakTime.
	soakKills, soakTime = 30, 3 * time.Minute
)

func TestSoakVitess(t *testing.T) {
	if os.Getenv("GORMSHARD_SOAK") != "1" {
		t.Skip("make soak runs it")
	}
	t.Run("kills", soakThroughKills)
	t.Run("without semi-sync", soakWithoutSemiSync)
}

func onCluster(t *testing.T, options devserver.ClusterOptions) (site, *devserver.Cluster) {
	keyspace, cluster := testdb.VitessCluster(t, options)
	return site{t: t, keyspace: keyspace}, cluster
}

func soakWithoutSemiSync(t *testing.T) {
	s, _ := onCluster(t, devserver.ClusterOptions{NoSemiSync: true})
	db := s.migrated()
	equal(t, "users", s.vindexes("users"), []string{"reverse_bits(id)", "consistent_lookup_unique(email)"})
	equal(t, "orders", s.vindexes("orders"), []string{"reverse_bits(user_id)", "lookup_unique(id)"})
	s.migrated() // another process finds it all in place

	refused(t, db.Create(spread()).Error, shard.ErrUnsupported, "no two-phase commit")
	users := createUsers(t, db, "ann", "bob")
	refused(t, db.Exec("UPDATE users SET visits = 1").Error, shard.ErrUnsupported, "no two-phase commit")
	refused(t, db.Transaction(func(tx *gorm.DB) error {
		check(t, tx.Model(&users[0]).Update("visits", 1).Error)
		return tx.Model(&users[1]).Update("visits", 1).Error
	}), shard.ErrUnsupported, "no two-phase commit")
	// This session asks for it by name, and so learns only at the commit.
	insisting := s.open("&transaction_mode=%27twopc%27", shop...)
	refused(t, insisting.Create(spread()).Error, shard.ErrUnsupported, "no two-phase commit")
	refused(t, insisting.Exec("UPDATE users SET visits = 1").Error, shard.ErrUnsupported, "no two-phase commit")
	equal(t, "rows", s.inShards("SELECT CONCAT(name, visits) FROM users"), [][]string{{"bob0"}, {"ann0"}})

	check(t, db.Create(&Order{UserID: users[0].ID}).Error)
	check(t, db.Create(&Country{Code: "nz"}).Error)
	s.addsUniqueIndex(db)
}

// addsUniqueIndex needs users with different names.
func (s site) addsUniqueIndex(db *gorm.DB) {
	t := s.t
	twins := []User{{ID: 1_000_000, Name: "twin"}, {ID: 1_000_001, Name: "TWIN"}}
	check(t, errors.Join(db.Create(&twins[0]).Error, db.Create(&twins[1]).Error))
	duplicate(t, db.Exec("CREATE UNIQUE INDEX by_name ON users (name)").Error)
	equal(t, "vindexes after the refusal", len(s.vindexes("users")), 2)
	check(t, db.Delete(&twins[0]).Error)
	check(t, db.Exec("CREATE UNIQUE INDEX by_name ON users (name)").Error)
	equal(t, "the new vindex", s.vindexes("users")[2:], []string{"consistent_lookup_unique(name)"})
	duplicate(t, db.Create(&twins[0]).Error)
	s.hasEntries("users", "name")
}

// hasEntries requires that a column's lookup sends each value to the shard of its row, and that no two rows share a value.
func (s site) hasEntries(table, column string) {
	t := s.t
	var lookup string
	rows, err := s.keyspace.Database.Direct.QueryContext(t.Context(), "SHOW VSCHEMA VINDEXES ON "+table)
	check(t, err)
	defer rows.Close()
	for rows.Next() {
		var columns, name, kind, params, owner string
		if check(t, rows.Scan(&columns, &name, &kind, &params, &owner)); columns == column && owner == table {
			lookup = name
		}
	}
	check(t, rows.Err())
	entries := map[string]bool{}
	for _, entry := range slices.Concat(s.inShards("SELECT CONCAT(LOWER(c1), ' in shard ', ASCII(keyspace_id) >> 7) FROM " + lookup)...) {
		entries[entry] = true
	}
	held := map[string]bool{}
	for i, values := range s.inShards(fmt.Sprintf("SELECT LOWER(%s) FROM %s WHERE %[1]s IS NOT NULL", column, table)) {
		for _, value := range values {
			if held[value] || !entries[fmt.Sprint(value, " in shard ", i)] {
				t.Errorf("%s.%s = %s in shard %d is held twice (%v), or has no entry", table, column, value, i, held[value])
			}
			held[value] = true
		}
	}
}

// A soak is a load of writes, with what each was told.
type soak struct {
	db *gorm.DB
	// committing gets a value whenever a transfer is about to commit, if anyone waits for one.
	committing chan struct{}
	commitTime atomic.Int64 // of the last transfer that was acknowledged
	transfers  atomic.Int64 // how many were
	serial     atomic.Int64

	mu     sync.Mutex
	victim string // the program that was killed last
	writes []soakWrite
}

// A soakWrite is the rows of one table that have one ref.
type soakWrite struct {
	kind, victim, table, ref string
	ids                      []int64 // 0 for one that was not given out
	err                      error
}

func (w soakWrite) outcome() string {
	switch {
	case w.err == nil:
		return "acknowledged"
	case errors.Is(w.err, shard.ErrCommitUnknown):
		return "unknown"
	case isServer(w.err, 1062):
		return "duplicate"
	}
	return "failed"
}

func (k *soak) ref() string { return fmt.Sprint("w", k.serial.Add(1)) }

func (k *soak) record(kind, table, ref string, err error, ids ...int64) {
	k.mu.Lock()
	k.writes = append(k.writes, soakWrite{kind, k.victim, table, ref, ids, err})
	k.mu.Unlock()
	if err != nil {
		time.Sleep(50 * time.Millisecond) // leaves the cores to the server that is starting
	}
}

func (k *soak) transfer() {
	payer := 1 + rand.Int64N(soakAccounts)
	payee := 1 + (payer+2*rand.Int64N(soakAccounts/2))%soakAccounts // odd and even IDs are in different shards
	transfer := soakTransfer{Ref: k.ref(), Payer: payer, Payee: payee, Amount: 1 + rand.Int64N(9)}
	var commitBegan time.Time
	err := k.db.Transaction(func(tx *gorm.DB) error {
		change := map[int64]int64{payer: -transfer.Amount, payee: transfer.Amount}
		for _, id := range slices.Sorted(maps.Keys(change)) { // no server would see a deadlock between shards
			if err := tx.Model(&soakAccount{ID: id}).Update("balance", gorm.Expr("balance + ?", change[id])).Error; err != nil {
				return err
			}
		}
		if err := tx.Create(&transfer).Error; err != nil {
			return err
		}
		commitBegan = time.Now()
		select {
		case k.committing <- struct{}{}:
		default:
		}
		return nil
	})
	if err == nil {
		k.commitTime.Store(int64(time.Since(commitBegan)))
		k.transfers.Add(1)
	}
	k.record("transfer", "soak_transfers", transfer.Ref, err, transfer.ID)
}

// signUp takes an email that others want too, some in capitals.
func (k *soak) signUp() {
	email := fmt.Sprint([]string{"u", "U"}[rand.IntN(2)], k.serial.Load()/8, "@x")
	user := User{Name: k.ref(), Email: &email, Orders: []Order{{Total: 1}}}
	err := k.db.Create(&user).Error
	k.record("sign-up", "users", user.Name, err, user.ID)
}

// statement inserts rows outside a transaction. Several are mostly in both shards.
func (k *soak) statement(rows int) {
	notes := slices.Repeat([]soakNote{{Ref: k.ref()}}, rows)
	err := k.db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&notes).Error
	var ids []int64
	for _, note := range notes {
		ids = append(ids, note.ID)
	}
	k.record(fmt.Sprint("INSERT of ", rows), "soak_notes", notes[0].Ref, err, ids...)
}

// careless commits whatever its statements have said. Those that succeeded must share the fate of the commit.
func (k *soak) careless() {
	notes, errs := make([]soakNote, 4), make([]error, 4)
	err := k.db.Transaction(func(tx *gorm.DB) error {
		for i := range notes {
			notes[i].Ref = k.ref()
			errs[i] = tx.Create(&notes[i]).Error
		}
		return nil
	})
	for i, note := range notes {
		if errs[i] == nil {
			errs[i] = err
		}
		if note.Ref != "" {
			k.record("careless", "soak_notes", note.Ref, errs[i], note.ID)
		}
	}
}

func soakThroughKills(t *testing.T) {
	s, cluster := onCluster(t, devserver.ClusterOptions{})
	k := &soak{db: s.connect(""), committing: make(chan struct{}), victim: "nothing"}
	plugin := shard.New(shard.Config{Logger: slog.New(slog.DiscardHandler), Tables: append([]shard.Table{
		{Model: &soakAccount{}, Shards: 16}, {Model: &soakNote{}, Shards: 16}, {Model: &soakTransfer{}, Shards: 16, Key: "ref", Rule: shard.Hash},
	}, shop[:2]...)})
	defer plugin.Close() // which fails for an idle connection to a vtgate that was killed
	check(t, k.db.Use(plugin))
	check(t, k.db.AutoMigrate(&soakAccount{}, &soakNote{}, &soakTransfer{}, &User{}, &Order{}))
	accounts := make([]soakAccount, soakAccounts)
	for i := range accounts {
		accounts[i] = soakAccount{int64(i + 1), soakBalance}
	}
	check(t, k.db.Create(&accounts).Error)

	load, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	work := []func(){k.transfer, k.transfer, k.transfer, k.signUp, k.signUp, k.careless, func() { k.statement(1) }, func() { k.statement(4) }}
	for range soakWriters {
		writers.Go(func() {
			for load.Err() == nil {
				work[rand.IntN(len(work))]()
			}
		})
	}
	recovers := func() {
		enough := k.transfers.Load() + 30
		soon(t, "transfers go through", func() bool { return k.transfers.Load() >= enough })
	}

	kills := map[string]int{}
	for n, began := 0, time.Now(); n < soakKills && time.Since(began) < soakTime && !t.Failed(); n++ {
		recovers()
		of := cluster.Shards[n/3%2]
		name, victim := []string{"vtgate", "vttablet", "mysqld"}[n%3], []*devserver.Server{cluster.Gate, of.Tablet, of.MySQL}[n%3]
		select {
		case <-k.committing:
		case <-time.After(time.Minute):
			t.Fatal("no transfer has got as far as its commit")
		}
		time.Sleep(rand.N(min(time.Duration(k.commitTime.Load()), 200*time.Millisecond)))
		k.mu.Lock()
		k.victim = name
		k.mu.Unlock()
		check(t, victim.Kill())
		check(t, cluster.Heal(t.Context(), victim))
		kills[name]++
	}
	recovers()
	stop()
	writers.Wait()
	soon(t, "Vitess has settled every commit", func() bool { return len(s.unsettled()) == 0 })
	if left := s.unsettled(); len(left) > 0 {
		t.Errorf("Vitess has not settled %q", left)
	}
	t.Logf("kills: %v", kills)
	s.auditWrites(k.writes)
	s.auditRows()
	s.addsUniqueIndex(k.db)
}

// unsettled returns the tablets' records of two-phase commits.
func (s site) unsettled() []string {
	return slices.Concat(s.inShards(`SELECT CONCAT('the decision of ', dtid, ' in state ', state) FROM _vt.dt_state
		UNION ALL SELECT CONCAT_WS(' ', 'the redo log of', dtid, 'in state', state, message) FROM _vt.redo_state`)...)
}

func soon(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("gave up waiting until %s", what) // the audit may show why
			return
		}
	}
}

var particulars = regexp.MustCompile(`\b\d{5,}\b|\d{4}-\d\d-\d\d [\d:.]+|[uU]\d+@x|/\S*gormshard-\S+`)

// auditWrites compares the rows in MySQL with what their writers were told.
func (s site) auditWrites(writes []soakWrite) {
	t := s.t
	stored := map[string][]int64{} // the IDs of each ref
	owners := map[string]string{}  // the ref of each table and ID
	own := func(table string, id int64, ref string) {
		key := fmt.Sprint(table, " ", id)
		if other := owners[key]; id != 0 && other != "" && other != ref {
			t.Errorf("the ID %s was issued to %s and to %s", key, other, ref)
		}
		owners[key] = ref
	}
	for table, column := range map[string]string{"soak_transfers": "ref", "soak_notes": "ref", "users": "name"} {
		for _, row := range slices.Concat(s.inShards("SELECT CONCAT(id, ' ', " + column + ") FROM " + table)...) {
			var id int64
			var ref string
			_, err := fmt.Sscan(row, &id, &ref)
			check(t, err)
			stored[ref] = append(stored[ref], id)
			own(table, id, ref)
		}
	}
	counts, messages := map[string]int{}, map[string]int{}
	for _, w := range writes {
		for _, id := range w.ids {
			own(w.table, id, w.ref)
		}
		found, outcome := stored[w.ref], w.outcome()
		absent, whole := len(found) == 0, slices.Equal(slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(w.ids)))
		if outcome == "unknown" && !slices.ContainsFunc(w.ids, func(id int64) bool { return id != 0 }) {
			whole = len(found) == len(w.ids) // a statement that fails gives no IDs back
		}
		if told := whole && w.err == nil || absent && w.err != nil || whole && outcome == "unknown"; !told {
			t.Errorf("%s %s with the IDs %v was %s after a kill of %s, and the shards have %v: %v", w.kind, w.ref, w.ids, outcome, w.victim, found, w.err)
		}
		if outcome == "duplicate" && !strings.Contains(w.err.Error(), "@x") {
			t.Errorf("%s %s clashed on something other than an email: %v", w.kind, w.ref, w.err)
		}
		if counts[outcome]++; outcome == "unknown" {
			counts["unknown after "+w.victim]++
			counts[fmt.Sprint("unknown and stored ", whole)]++
		}
		if w.err != nil {
			messages[fmt.Sprint(w.victim, ", ", w.kind, ": ", particulars.ReplaceAllString(w.err.Error(), "_"))]++
		}
		delete(stored, w.ref)
	}
	equal(t, "rows that nobody wrote", stored, nil)
	if t.Failed() {
		for _, message := range slices.Sorted(maps.Keys(messages)) {
			t.Log(messages[message], message)
		}
	}
	t.Logf("writes: %v", counts)
	for _, outcome := range []string{"acknowledged", "failed", "duplicate", "unknown after vtgate", "unknown after vttablet", "unknown after mysqld"} {
		if counts[outcome] == 0 {
			t.Errorf("no write was %s", outcome)
		}
	}
}

// auditRows checks that the tables agree with each other.
func (s site) auditRows() {
	t := s.t
	sums := func(query string, into map[int64]int64) {
		for _, row := range slices.Concat(s.inShards(query)...) {
			var id, amount int64
			_, err := fmt.Sscan(row, &id, &amount)
			check(t, err)
			into[id] += amount
		}
	}
	balances, changes := map[int64]int64{}, map[int64]int64{}
	sums("SELECT CONCAT(id, ' ', balance) FROM soak_accounts", balances)
	sums("SELECT CONCAT(payer, ' ', -amount) FROM soak_transfers UNION ALL SELECT CONCAT(payee, ' ', amount) FROM soak_transfers", changes)
	var total int64
	for id, balance := range balances {
		if total += balance; balance != soakBalance+changes[id] {
			t.Errorf("account %d has %d, and its transfers make %d", id, balance, soakBalance+changes[id])
		}
	}
	equal(t, "the total", total, soakAccounts*soakBalance)

	equal(t, "the users of the orders", s.inShards("SELECT user_id FROM orders ORDER BY 1"), s.inShards("SELECT id FROM users ORDER BY 1"))
	s.hasEntries("users", "email")
	s.hasEntries("orders", "id")
	s.hasEntries("soak_transfers", "id")
}
