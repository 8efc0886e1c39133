#!lua
-- Runs every command that the other scripts use, on a key that is gone again at the end.

local KEY = KEYS[1]

redis.call("TIME")
redis.call("EXISTS", KEY)
redis.call("UNLINK", KEY)

redis.call("HSET", KEY, "field", 1)
redis.call("HSETNX", KEY, "field", 1)
redis.call("HGET", KEY, "field")
redis.call("HMGET", KEY, "field")
redis.call("HLEN", KEY)
redis.call("HSCAN", KEY, 0)
redis.call("HDEL", KEY, "field")

redis.call("ZADD", KEY, 1, "member")
redis.call("ZRANGE", KEY, 0, 1, "BYSCORE")
redis.call("ZMSCORE", KEY, "member")
redis.call("ZCARD", KEY)
redis.call("ZREM", KEY, "member")
