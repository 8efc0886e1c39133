#!lua flags=allow-oom
-- An installation's claim on this Redis. With arguments it is renewed first, unless a later one has replaced it.

local CLAIM, settled_at, mark, renewals = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

if settled_at and tonumber(redis.call("HGET", CLAIM, "settled_at") or 0) <= tonumber(settled_at) then
  redis.call("HSET", CLAIM, "settled_at", settled_at, "renewals", renewals)
  redis.call("HSETNX", CLAIM, "mark", mark)
end
return redis.call("EXISTS", CLAIM) == 1 and redis.call("HMGET", CLAIM, "settled_at", "mark", "renewals")
