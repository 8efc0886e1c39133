#!lua flags=allow-oom
-- The latest time at which a database of one installation's name was settled. With an argument, it adds that time.

local latest = redis.call("GET", KEYS[1])
if ARGV[1] and (not latest or tonumber(latest) < tonumber(ARGV[1])) then
  redis.call("SET", KEYS[1], ARGV[1])
  return ARGV[1]
end
return latest
