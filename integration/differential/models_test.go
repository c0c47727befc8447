package differential_test

import (
	"time"

	"gorm.io/gorm"
)

// Country, Tag and the join table order_tags stay plain. Foreign keys that no
// shard could enforce are left out with constraint:-.

type Country struct {
	ID     int64
	Name   string `gorm:"type:varchar(20) COLLATE utf8mb4_general_ci"`
	Region *int32
	Users  []User
}

type Tag struct {
	ID    int64
	Label string `gorm:"type:varchar(20) COLLATE utf8mb4_bin"`
}

type User struct {
	ID        int64
	Name      string  `gorm:"type:varchar(20) COLLATE utf8mb4_general_ci;not null;index"`
	Code      *string `gorm:"type:varchar(20) COLLATE utf8mb4_bin"`
	Age       *int32  `gorm:"index"`
	Tier      *string `gorm:"type:enum('low','mid','high') COLLATE utf8mb4_general_ci"`
	Roles     *string `gorm:"type:set('write','read','admin') COLLATE utf8mb4_general_ci"`
	Active    bool
	Balance   *string `gorm:"type:decimal(30,2)"`
	Score     *float64
	Seen      *time.Time
	CountryID *int64
	ManagerID *int64

	Country *Country
	Manager *User `gorm:"constraint:-"`
	Profile *Profile
	Orders  []Order
	Tags    []Tag  `gorm:"many2many:user_tags"`
	Notes   []Note `gorm:"polymorphic:Owner"`
}

type UserTag struct {
	UserID int64 `gorm:"primaryKey;autoIncrement:false"`
	TagID  int64 `gorm:"primaryKey;autoIncrement:false"`
}

type Profile struct {
	ID     int64
	UserID int64  `gorm:"uniqueIndex"`
	Bio    string `gorm:"size:20"` // in the server's own collation
	Visits uint16
	Weight *float32 `gorm:"type:float"`
}

type Order struct {
	ID        int64
	UserID    int64   `gorm:"index"`
	Status    string  `gorm:"type:enum('new','paid','done') COLLATE utf8mb4_general_ci;not null;default:new"`
	Total     *string `gorm:"type:decimal(12,3)"`
	UpdatedAt *time.Time
	DeletedAt gorm.DeletedAt

	User  *User
	Items []Item `gorm:"constraint:-"`
	Tags  []Tag  `gorm:"many2many:order_tags;constraint:-"`
	Notes []Note `gorm:"polymorphic:Owner"`
}

type Item struct {
	ID      int64
	OrderID int64  `gorm:"index"`
	Sku     string `gorm:"type:varbinary(20)"`
	Qty     *int16
}

type Note struct {
	ID        int64
	OwnerID   *int64
	OwnerType string `gorm:"type:varchar(20) COLLATE utf8mb4_bin"`
	Body      string `gorm:"type:text COLLATE utf8mb4_general_ci"`
}

// Account and Device have unique columns that do not name their shard.

type Account struct {
	ID     int64
	Email  *string `gorm:"type:varchar(40) COLLATE utf8mb4_general_ci;uniqueIndex"`
	Credit int32
}

type Device struct {
	ID     int64
	UserID int64
	Serial int32 `gorm:"uniqueIndex"`
	Uses   int32
}

// Session has a string for its key.
type Session struct {
	ID    int64
	Token string `gorm:"type:varchar(20) COLLATE utf8mb4_bin"`
	Hits  int32
}

// Ticket has a key that ignores case.
type Ticket struct {
	ID    int64
	Token string `gorm:"size:20"`
	Hits  int32
}

// Reading has the types whose values a driver or a connection can change.
type Reading struct {
	ID    int64
	Label *string    `gorm:"type:varchar(20) CHARACTER SET latin1 COLLATE latin1_bin;uniqueIndex"`
	Face  *string    `gorm:"type:varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"`
	Level *int8      `gorm:"type:tinyint(1)"`
	Flags []byte     `gorm:"type:bit(10)"`
	Taken *time.Time `gorm:"type:datetime(3);uniqueIndex"`
	Sent  *time.Time `gorm:"type:timestamp NULL"`
	Doc   *string    `gorm:"type:json"`
	Tally int32
}

// Pulse has no ID, and an instant in its primary key.
type Pulse struct {
	Sensor   int64     `gorm:"primaryKey;autoIncrement:false"`
	Beat     time.Time `gorm:"primaryKey;type:timestamp;default:CURRENT_TIMESTAMP"`
	Strength int32
}
