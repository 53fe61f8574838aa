-- Appends rows to a list or a stream, except those that it has appended before.
-- KEYS: the key, and the hash that has each writer's last position in it.
-- ARGV: the writer, its state id, checkpoint and time of sealing, milliseconds to live, and list items to keep. Each
-- row follows, as its index, the length of its command, and the command.
local key, positions = KEYS[1], KEYS[2]
local writer, state, checkpoint, sealed, ttl, keep = unpack(ARGV, 1, 6)

local last = redis.call('HGET', positions, writer) or ''
local lastState, lastCheckpoint, lastSealed, lastIndex = string.match(last, '^(.*) (%d+) (%d+) (%d+)$')
local appended = -1
if lastState == state and lastCheckpoint == checkpoint and lastSealed == sealed then
  appended = tonumber(lastIndex)
elseif lastState == state and tonumber(lastCheckpoint) >= tonumber(checkpoint)
    and tonumber(lastSealed) > tonumber(sealed) then
  return 0
end

local at, index = 7, nil
while at <= #ARGV do
  local length = tonumber(ARGV[at + 1])
  if tonumber(ARGV[at]) > appended then
    local reply = redis.pcall(unpack(ARGV, at + 2, at + 1 + length))
    if type(reply) == 'table' and reply.err then
      return reply
    end
    index = ARGV[at]
  end
  at = at + 2 + length
end
if not index then
  return 0
end

redis.call('HSET', positions, writer, table.concat({state, checkpoint, sealed, index}, ' '))
if keep ~= '0' then
  redis.call('LTRIM', key, '-' .. keep, -1)
end
if ttl ~= '0' then
  redis.call('PEXPIRE', key, ttl)
  redis.call('PEXPIRE', positions, ttl)
end
return 1
