package pgsource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gale-stream/gale/topology/cdc/internal/debezium"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// dataType is a type with its domains taken off.
type dataType struct {
	oid          uint32
	schema, name string
	// modifier is a domain's, or -1.
	modifier int32
	// element is that of an array, whose text has delimiter between them.
	element   *dataType
	delimiter byte
	// scale is the digits that lc_monetary gives money after its point.
	scale int32
}

var errNoType = errors.New("the type no longer exists")

// typeCache has the types that a reader has met. What it knows of one never changes.
type typeCache struct{ known sync.Map }

func (c *typeCache) resolve(ctx context.Context, conn *pgx.Conn, oid uint32) (dataType, error) {
	if t, ok := c.known.Load(oid); ok {
		return t.(dataType), nil
	}
	t := dataType{oid: oid}
	encoding, err := loadCharset(ctx, conn)
	if err != nil {
		return t, err
	}
	var base, element uint32
	var schema, name []byte
	err = conn.QueryRow(ctx, `SELECT convert_to(nspname, getdatabaseencoding()), convert_to(typname, getdatabaseencoding()),
		typtypmod, typbasetype, CASE WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0 END, typdelim
		FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE t.oid = $1`, oid).Scan(&schema, &name, &t.modifier, &base, &element, &t.delimiter)
	t.schema, t.name = encoding.decodeName(schema), encoding.decodeName(name)
	switch modifier := t.modifier; {
	case errors.Is(err, pgx.ErrNoRows):
		err = errNoType
	case err != nil:
	case base != 0:
		t, err = c.resolve(ctx, conn, base)
		t.modifier = max(t.modifier, modifier)
	case oid == moneyOID:
		err = conn.QueryRow(ctx, `SELECT scale(0::money::numeric)`).Scan(&t.scale)
	case element != 0:
		t.element = new(dataType)
		*t.element, err = c.resolve(ctx, conn, element)
	}
	if err == nil {
		c.known.Store(oid, t)
	}
	return t, err
}

// converter appends the JSON of a value's text. It reports false if the lake's type has no such value.
type converter func(buf, text []byte) (_ []byte, ok bool)

// mapping is what a type is in an envelope.
type mapping struct {
	// schema has members of a field in Kafka Connect's schema.
	schema  string
	convert converter
}

var (
	asString = mapping{`"type":"string"`, appendString}
	asDouble = mapping{`"type":"double"`, appendFloat}
)

// asJSON puts it in a string, which tells its null from SQL's and lets it be nested to any depth.
func asJSON(t value.SourceType) mapping {
	return mapping{`"type":"struct",` + withSourceType(t), appendString}
}

var mappings = map[uint32]mapping{
	pgtype.BoolOID:        {`"type":"boolean"`, appendBool},
	pgtype.Int2OID:        {`"type":"int16"`, appendNumber},
	pgtype.Int4OID:        {`"type":"int32"`, appendNumber},
	pgtype.Int8OID:        {`"type":"int64"`, appendNumber},
	pgtype.OIDOID:         {`"type":"int64"`, appendNumber},
	pgtype.Float4OID:      {`"type":"float"`, appendFloat},
	pgtype.Float8OID:      asDouble,
	pgtype.NumericOID:     {`"name":"io.debezium.data.VariableScaleDecimal"`, appendNumeric},
	pgtype.ByteaOID:       {`"type":"bytes"`, appendBytes},
	pgtype.JSONOID:        asJSON(value.SourceJSON),
	pgtype.JSONBOID:       asJSON(value.SourceJSONB),
	pgtype.UUIDOID:        {`"type":"string","name":"io.debezium.data.Uuid"`, appendString},
	pgtype.DateOID:        {`"name":"io.debezium.time.Date"`, appendDate},
	pgtype.TimeOID:        {`"name":"io.debezium.time.MicroTime"`, appendTime},
	pgtype.TimetzOID:      {`"name":"io.debezium.time.ZonedTime"`, appendZonedTime},
	pgtype.TimestampOID:   {`"name":"io.debezium.time.MicroTimestamp"`, appendTimestamp},
	pgtype.TimestamptzOID: {`"name":"io.debezium.time.ZonedTimestamp"`, appendZonedTimestamp},
}

// field keeps the zone of a time in a key, since two that are the same in UTC are different keys.
func (t *table) field(name string, typ dataType, modifier int32, at int) field {
	declared := t.declared(name)
	if typ.oid == pgtype.TimetzOID && slices.Contains(t.key, name) {
		declared = value.String
	}
	return field{name: name, dataType: typ, mapping: typ.mapping(modifier, declared), at: at}
}

// mapping gives PostgreSQL's own text for a column that is declared a string, since that has every value.
func (t dataType) mapping(modifier int32, declared value.Kind) mapping {
	m, known := mappings[t.oid]
	precision, scale, isSized := t.decimalSize(modifier)
	switch {
	case declared == value.String:
		return asString
	case t.element != nil:
		return mapping{`"type":"array",` + withSourceType(t.element.arrayType(max(modifier, t.modifier))), t.appendArray}
	case t.oid == moneyOID:
		return mapping{decimalSchema(precision, scale), t.appendMoney}
	case !known:
		return asString
	case t.oid == pgtype.NumericOID && declared == value.Double:
		return asDouble
	case isSized:
		m.schema = decimalSchema(precision, scale)
	}
	return m
}

// decimalSize returns that of money, or of a numeric that has one.
func (t dataType) decimalSize(modifier int32) (precision, scale int32, ok bool) {
	modifier = max(modifier, t.modifier) - 4
	switch {
	case t.oid == moneyOID:
		return moneyDigits, t.scale, true
	case t.oid != pgtype.NumericOID || modifier < 0:
		return value.CommonPrecision, 0, false
	}
	precision, scale = modifier>>16, (modifier&0x7ff^0x400)-0x400 // the scale has 11 bits and a sign
	return max(precision, scale, precision-scale), scale, true
}

func decimalSchema(precision, scale int32) string {
	const name = `"name":"org.apache.kafka.connect.data.Decimal"`
	return fmt.Sprintf(name+`,"parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
}

func withSourceType(t value.SourceType) string {
	return fmt.Sprintf(`"parameters":{%q:%q}`, debezium.SourceTypeParameter, t)
}
