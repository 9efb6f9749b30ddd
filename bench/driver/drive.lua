-- Sends wrk's requests, and checks each answer. @ID, @CATEGORY, @WORD and @NUMBER stand for a random one, and @LATE
-- for an id with a page of others before it.
-- Arguments: the token, further headers as NAME=VALUE with spaces between, the rows, the text that each answer must
-- have and how often, and then for each kind of request its share in tenths, its method, its path and its body.

local threads = {}
local kinds, headers, rows, wanted, times = {}, {}, 0, "", 0
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  headers["Authorization"] = args[1] ~= "" and "Bearer " .. args[1] or nil
  headers["Content-Type"] = "application/json"
  headers["Accept"] = "application/json, text/event-stream"
  for name, value in args[2]:gmatch("(%S+)=(%S+)") do
    headers[name] = value
  end
  rows, wanted, times = tonumber(args[3]), args[4], tonumber(args[5])
  for at = 6, #args, 4 do
    for _ = 1, tonumber(args[at]) do
      table.insert(kinds, { args[at + 1], args[at + 2], args[at + 3] })
    end
  end
  math.randomseed(os.time())
end

function request()
  local kind = kinds[math.random(#kinds)]
  local id = math.random(rows)
  local values = {
    ID = id, LATE = math.max(id, 25), NUMBER = math.random(1000000), CATEGORY = "c" .. id % 100,
    WORD = "w" .. math.ceil(id / 10) .. "x",
  }
  local path, body = kind[2]:gsub("@(%u+)", values), kind[3]:gsub("@(%u+)", values)
  return wrk.format(kind[1], path, headers, body ~= "" and body or nil)
end

function response(status, _, body)
  local at = 0
  for _ = 1, times do
    at = at and body:find(wanted, at + 1, true)
  end
  if status > 201 or not at then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format("result %d %d %d %d\n", summary.requests, summary.duration, latency:percentile(99), failed))
end
