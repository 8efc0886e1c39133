-- One ledger's live state. The functions mirror the trait `Live`. No amount is ever read here.
-- Redis does not roll a script back, so each function checks everything before it writes.

local STATE = KEYS[1] -- hash: epoch, previous, incarnation, head, durable, recorded, trimmed, used_at, turn, turn_ends
local TAIL = KEYS[2] -- hash: number -> entry, for those after `trimmed`
local BALANCES = KEYS[3] -- hash: balance number -> "version available on_hold overdraft_used"
local CHANGED = KEYS[4] -- sorted set: balances whose row is behind, by when they changed
local COOLING = KEYS[5] -- sorted set: balances whose row is up, by when it was synced
local EPOCH = ARGV[2]

local KEPT_ENTRIES = 32 -- recorded entries that stay, so that other replicas catch up without emptying their caches
local LEASE_MS = 5000 -- a balance that was taken comes again after this, in case its worker died
local STEP_MAX = 1000 -- values in one command, and clean-ups in one call

local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Not every Redis lets a script run INFO. So a function returns the incarnation that the state was installed on, and
-- the caller drops the answer if the server has another. What a function did to such a state is never read.
local function epoch_state()
  local fields = { "epoch", "incarnation", "head", "durable", "recorded", "trimmed", "used_at", "turn", "turn_ends" }
  local epoch, installed_on, head, durable, recorded, trimmed, used_at, turn, turn_ends =
    unpack(redis.call("HMGET", STATE, unpack(fields)))
  if epoch ~= EPOCH then
    return nil
  end
  return {
    installed_on = installed_on,
    head = tonumber(head),
    durable = tonumber(durable),
    recorded = tonumber(recorded),
    trimmed = tonumber(trimmed),
    idle = math.max(0, now - used_at),
    turn = turn and now < tonumber(turn_ends) and turn,
  }
end

local function advance(state, durable, recorded)
  state.recorded = math.max(state.recorded, recorded)
  state.durable = math.max(state.durable, durable, recorded)
  local trimmed = math.max(state.trimmed, math.min(state.recorded - KEPT_ENTRIES, state.trimmed + STEP_MAX))
  for number = state.trimmed + 1, trimmed do
    redis.call("HDEL", TAIL, number)
  end
  redis.call("HSET", STATE, "durable", state.durable, "recorded", state.recorded, "trimmed", trimmed)
end

-- One command for a list of a few thousand values at most, which may be empty.
local function call_with(values, command, key)
  return #values > 0 and redis.call(command, key, unpack(values)) or {}
end

-- The arguments of ZADD.
local function scored(members, score)
  local arguments, text = {}, string.format("%d", score)
  for at, member in ipairs(members) do
    arguments[2 * at - 1], arguments[2 * at] = text, member
  end
  return arguments
end

local function store_balances(first_argument)
  for first = first_argument, #ARGV, STEP_MAX do
    local last, changed = math.min(first + STEP_MAX - 1, #ARGV), {}
    for at = first, last, 2 do
      changed[#changed + 1] = ARGV[at]
    end
    redis.call("HSET", BALANCES, unpack(ARGV, first, last))
    redis.call("ZADD", CHANGED, "NX", unpack(scored(changed, now)))
  end
end

local functions = {}

-- Only leads the caller to the server that has these keys.
function functions.locate() end

function functions.install(head, previous, installed_on)
  if redis.call("HGET", STATE, "epoch") ~= EPOCH then
    redis.call("UNLINK", unpack(KEYS))
    redis.call("HSET", STATE, "epoch", EPOCH, "previous", previous, "incarnation", installed_on, "used_at", now)
    redis.call("HSET", STATE, "head", head, "durable", head, "recorded", head, "trimmed", head)
  end
end

function functions.append(head, durable, recorded, replica, turn_ms, entry)
  local state, missed = epoch_state(), {}
  head = tonumber(head)
  if not state or head > state.head then
    return nil
  end
  for number = head + 1, state.head do
    missed[#missed + 1] = redis.call("HGET", TAIL, number)
    if not missed[#missed] then
      return nil
    end
  end
  advance(state, tonumber(durable), tonumber(recorded))
  local must_wait = turn_ms and state.turn and state.turn ~= replica
  if entry and #missed == 0 and not must_wait then
    redis.call("HSET", TAIL, head + 1, entry)
    store_balances(9)
    redis.call("HSET", STATE, "used_at", now, "head", head + 1, "turn_ends", 0)
  elseif turn_ms and not must_wait then
    redis.call("HSET", STATE, "used_at", now, "turn", replica, "turn_ends", now + turn_ms)
  elseif state.turn == replica then
    redis.call("HSET", STATE, "used_at", now, "turn_ends", 0)
  else
    redis.call("HSET", STATE, "used_at", now)
  end
  return { state.installed_on, state.durable, missed, must_wait and 1 or 0 }
end

function functions.inspect(recorded)
  local state = epoch_state()
  local previous, head, durable, mark = unpack(redis.call("HMGET", STATE, "previous", "head", "durable", "recorded"))
  -- Entries are appended only once the database has their epoch. If it names the one before, it has gone back.
  if previous == EPOCH then
    durable = head
  end
  durable, mark = tonumber(durable) or 0, tonumber(mark) or 0
  if not state or tonumber(recorded) > state.head or redis.call("HLEN", TAIL) ~= state.head - state.trimmed then
    return { durable, mark, false }
  end
  advance(state, 0, tonumber(recorded))
  return { durable, mark, { state.installed_on, state.head, state.idle } }
end

function functions.retire(recorded, idle)
  local state = epoch_state()
  local is_done = state and state.head == tonumber(recorded) and redis.call("EXISTS", CHANGED) == 0
  if not is_done or state.idle < tonumber(idle) then
    return nil
  end
  redis.call("UNLINK", unpack(KEYS))
  -- This mark shows a database that goes back while the ledger is idle.
  redis.call("HSET", STATE, "recorded", state.head)
  return state.installed_on
end

function functions.discard(recorded)
  if tonumber(redis.call("HGET", STATE, "durable") or 0) <= tonumber(recorded) then
    redis.call("UNLINK", unpack(KEYS))
  end
end

function functions.take_changed(count, age, cold_after)
  if not epoch_state() then
    return { {}, 0 }
  end
  local cold = redis.call("ZRANGE", COOLING, "-inf", now - cold_after, "BYSCORE", "LIMIT", 0, 2 * count)
  local unchanged = {}
  for at, score in ipairs(call_with(cold, "ZMSCORE", CHANGED)) do
    unchanged[#unchanged + 1] = not score and cold[at] or nil
  end
  call_with(cold, "ZREM", COOLING)
  call_with(unchanged, "HDEL", BALANCES)
  local due = redis.call("ZRANGE", CHANGED, "-inf", now - age, "BYSCORE", "LIMIT", 0, count)
  call_with(scored(due, now + LEASE_MS), "ZADD", CHANGED)
  return { due, redis.call("ZCARD", CHANGED) }
end

function functions.synced()
  local numbers, behind, level = {}, {}, {}
  for at = 3, epoch_state() and #ARGV or 0, 2 do
    numbers[#numbers + 1] = ARGV[at]
  end
  for at, live in ipairs(call_with(numbers, "HMGET", BALANCES)) do
    local is_behind = live and tonumber(live:match("%d+")) > tonumber(ARGV[2 + 2 * at])
    table.insert(is_behind and behind or level, numbers[at])
  end
  call_with(scored(behind, now), "ZADD", CHANGED)
  call_with(level, "ZREM", CHANGED)
  call_with(scored(level, now), "ZADD", COOLING)
end

function functions.balances(cursor)
  return redis.call("HSCAN", BALANCES, cursor, "COUNT", STEP_MAX)
end

return functions[ARGV[1]](unpack(ARGV, 3, math.min(#ARGV, 8)))
