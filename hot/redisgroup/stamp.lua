#!lua flags=allow-oom
-- Raises the stamp to a roster's generation and counts a write, unless the stamp is below the floor.
-- It writes even if the generation stays the same, so that WAITAOF has a write to wait for.
-- ARGV: floor, generation. Reply: the stamp's generation.
local generation = tonumber(redis.call('HGET', KEYS[1], 'generation') or 0)
if generation >= tonumber(ARGV[1]) then
  if generation < tonumber(ARGV[2]) then
    generation = tonumber(ARGV[2])
    redis.call('HSET', KEYS[1], 'generation', generation)
  end
  redis.call('HINCRBY', KEYS[1], 'writes', 1)
end
return generation
