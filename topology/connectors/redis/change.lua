-- Runs one command together with its version check, trimming and expiry.
-- KEYS: the key, and the hash of its versions if there is a version.
-- ARGV: the version, its place in that hash, milliseconds to live, list items to keep, and then the command.
-- Versions are digits of one length, and compare as text, since a Lua number has only 53 bits.
local key, versions = KEYS[1], KEYS[2]
local version, place, ttl, keep = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

-- add returns the sum of two plain decimals, or nil if one is something else. INCRBYFLOAT would add in binary.
local function add(a, b)
  local pattern = '^(%-?)(%d+)%.?(%d*)$'
  local signA, wholeA, placesA = string.match(a, pattern)
  local signB, wholeB, placesB = string.match(b, pattern)
  if not signA or not signB or #a > 2000 then
    return nil
  end
  local width, scale = math.max(#wholeA, #wholeB) + 1, math.max(#placesA, #placesB)
  local x = string.rep('0', width - #wholeA) .. wholeA .. placesA .. string.rep('0', scale - #placesA)
  local y = string.rep('0', width - #wholeB) .. wholeB .. placesB .. string.rep('0', scale - #placesB)
  local direction = signA == signB and 1 or -1
  if x < y then
    x, y, signA = y, x, signB
  end
  local digits, carry = {}, 0
  for i = #x, 1, -1 do
    local digit = x:byte(i) - 48 + direction * (y:byte(i) - 48) + carry
    digits[i], carry = digit % 10, math.floor(digit / 10)
  end
  local all = table.concat(digits)
  local whole, places = all:sub(1, width):match('^0*(%d+)$'), all:sub(width + 1):match('^(%d-)0*$')
  local sum = places == '' and whole or whole .. '.' .. places
  return sum == '0' and sum or signA .. sum
end

-- exact returns the command that stores an increment's result, or else the command as it came.
local function exact(command)
  if command[1] == 'incrbyfloat' then
    local total = redis.pcall('GET', key) or '0'
    local sum = type(total) == 'string' and add(total, command[3])
    return sum and {'SET', key, sum, 'KEEPTTL'} or command
  elseif command[1] == 'hincrbyfloat' then
    local total = redis.pcall('HGET', key, command[3]) or '0'
    local sum = type(total) == 'string' and add(total, command[4])
    return sum and {'HSET', key, command[3], sum} or command
  end
  return command
end

local newest
if versions then
  local known = redis.call('HMGET', versions, 'newest', 'key', place)
  newest = known[1] or ''
  if version < (known[2] or '') or version < (known[3] or '') or place == 'key' and version < newest then
    return 0
  end
end

local reply = redis.pcall(unpack(exact({unpack(ARGV, 5)})))
if type(reply) == 'table' and reply.err then
  return reply
end

if keep ~= '0' then
  redis.call('LTRIM', key, '-' .. keep, -1)
end
if versions then
  redis.call('HSET', versions, place, version, 'newest', version > newest and version or newest)
  if ttl == '0' then
    redis.call('PERSIST', versions)
  end
end
if ttl ~= '0' then
  for _, name in ipairs(KEYS) do
    redis.call('PEXPIRE', name, ttl)
  end
end
return 1
