package pgsource

import (
	"slices"
	"strings"
)

// A new partition inherits its table's indexes and not its replica identity. Unless one of them is a primary key that
// is not deferrable, it has none, and the server refuses the application's updates and deletes while it is published.

const partitionTrigger = "gale_partition_identity"

// hasPartitionTriggerSQL is a part of describeTables.
const hasPartitionTriggerSQL = `EXISTS (SELECT FROM pg_event_trigger
	WHERE evtname = '` + partitionTrigger + `' AND evtenabled IN ('O', 'A'))`

// partitionFunction gives whole rows to the partitions that a statement has left with no replica identity, if their
// table was given one. It locks no other partition, and has only the rights of the statement's user.
const partitionFunction = `RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
	DECLARE part regclass;
	BEGIN
		FOR part IN WITH RECURSIVE tree (oid) AS (
			SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass
			UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
		SELECT c.oid FROM tree JOIN pg_class c USING (oid) JOIN pg_class root ON root.oid = pg_partition_root(c.oid)
		WHERE c.relkind = 'r' AND c.relreplident = 'd' AND root.relreplident IN ('f', 'i')
			AND pg_has_role(c.relowner, 'USAGE')
			AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
		LOOP
			EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', part);
		END LOOP;
	END $$;`

// createPartitionTrigger returns statements that can be run more than once. They are on one line, since lines that
// several tables share are printed only once.
// The function is dropped and not replaced, since that would leave it to its former owner.
func createPartitionTrigger(schema string) string {
	function := printedName(schema, partitionTrigger) + "()"
	return strings.Join([]string{
		"DROP EVENT TRIGGER IF EXISTS " + partitionTrigger + ";",
		"DROP FUNCTION IF EXISTS " + function + ";",
		"CREATE FUNCTION " + function + " " + strings.Join(strings.Fields(partitionFunction), " "),
		"CREATE EVENT TRIGGER " + partitionTrigger + " ON ddl_command_end " +
			"WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE SCHEMA') EXECUTE FUNCTION " + function + ";",
	}, " ")
}

// judgeNewPartitions finds that a partition which is created later would refuse updates.
func (c *catalogue) judgeNewPartitions(t *table, unpublished []string) *Finding {
	const text = "it has no primary key that a new partition could use as its replica identity, " +
		"so the server would refuse that partition's updates and deletes"
	isInherited := func(x index) bool { return x.Primary && !x.Deferrable }
	switch {
	case t.Kind != "p" || slices.ContainsFunc(t.Indexes, isInherited):
		return nil
	case t.Listed != nil || c.Version >= 180000 && len(unpublished) > 0: // either rules out whole rows
		return mend("", text+"; add a primary key that is not deferrable")
	case t.HasPartitionTrigger:
		return nil
	}
	return mend(createPartitionTrigger(t.Schema), text+" without an event trigger, which a superuser must create")
}
