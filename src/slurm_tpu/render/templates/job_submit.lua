local site_submit, site_modify = slurm_job_submit, slurm_job_modify
local JOB_NTASKS_SET = 2 ^ 14

local function given(value)
  if value ~= nil and value ~= 0 and value ~= slurm.NO_VAL then return value end
end

local function given16(value)
  if value ~= slurm.NO_VAL16 then return given(value) end
end

local function has_flag(job, flag)
  return math.floor(job.bitflags / flag) % 2 == 1
end

local function refuse(code, format, ...)
  slurm.log_user("%s", "slurm-tpu: " .. string.format(format, ...))
  return code or slurm.ERROR
end

local function either(choices)
  local last = table.remove(choices)
  return #choices == 0 and last or table.concat(choices, ", ") .. " or " .. last
end

-- As in Slurm, a script that fails or returns no number lets the job through.
local function site_verdict(script, ...)
  if not script then return slurm.SUCCESS end
  local ran, verdict = pcall(script, ...)
  if not ran then slurm.log_error("%s", tostring(verdict)) end
  return ran and tonumber(verdict) or slurm.SUCCESS
end

local function partitions_of(job, part_list)
  local reservation = job.reservation and slurm.reservations[job.reservation]
  local named = job.partition or reservation and reservation.partition
  if named then return named end
  for name, part in pairs(part_list) do
    if part.flag_default == 1 then return name end
  end
  return ""
end

-- The pools among a job's partitions, and whether it has no other partition.
local function pools_in(partitions)
  local names, only_pools = {}, true
  for name in string.gmatch(partitions, "[^,]+") do
    if pools[name] then table.insert(names, name) else only_pools = false end
  end
  return names, only_pools and #names > 0
end

-- Chips

-- The generation and count in a request such as gres:tpu:v6e:4, gres/tpu=4 or tpu:v6e, if it is for TPUs.
local function chips_in(request)
  local rest = string.match(string.gsub(request, "^gres[:/]", "") .. ":", "^tpu[:=](.*)")
  if not rest then return end
  return string.match(rest, "^(%a[^:=]*)"), tonumber(string.match(":" .. rest, "[:=](%d+):$") or 1)
end

local function offers(format)
  local list = {}
  for name, pool in pairs(pools) do table.insert(list, format(name, pool)) end
  table.sort(list)
  return either(list)
end

local function as_gres(name, pool)
  return string.format("-p %s --gres=tpu:%s:%d", name, pool.generation, pool.chips)
end

local function as_type(name, pool)
  return name == pool.type and "-p " .. name or string.format("-p %s (%s)", name, pool.type)
end

-- The first of a job's requests for TPUs that no host of the pool meets. Without a pool, that is any.
local function unmet_chips(job, pool)
  for request in string.gmatch((job.tres_per_node or "") .. "," .. (job.tres_per_task or ""), "[^,]+") do
    local generation, count = chips_in(request)
    local met = pool and count and count <= pool.chips and (not generation or generation == pool.generation)
    if count and count > 0 and not met then return (string.gsub(request, "^gres[:/]", "")) end
  end
end

local function asks_for_gpus(job)
  for _, field in ipairs({"tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task"}) do
    for request in string.gmatch(job[field] or "", "[^,]+") do
      local gpus = string.match(string.gsub(request, "^gres[:/]", "") .. ":", "^gpu[:=]")
      if gpus and not string.match(request, "[:=]0$") then return true end
    end
  end
end

-- Whether a word reads like v6e, v6e16, v5p-32, v4-8 or tpu7x. A site may well call a GPU v100.
local function names_a_tpu(word)
  word = string.lower(word)
  return string.match(word, "^tpu") or string.match(word, "^v%d%a+%d+$") or string.match(word .. "-", "^v%d[%a_]*%-%d*%-?$")
end

-- Slurm refuses a partition or a feature that it does not have, but without saying what there is.
-- A job that may run in a partition of the site's is told nothing, since its words may be the site's.
local function point_to_pools(job, partitions, part_list)
  local problem
  for name in string.gmatch(partitions, "[^,]+") do
    if not pools[name] and (part_list[name] or not names_a_tpu(name)) then return end
    if not pools[name] then problem = "you have no partition " .. name end
  end
  for word in string.gmatch(job.features or "", "[%w_.-]+") do
    if names_a_tpu(word) then problem = problem or "no TPU host has the feature " .. word end
  end
  if problem then slurm.log_user("%s", "slurm-tpu: " .. problem .. ": TPUs are chosen with " .. offers(as_type)) end
end

local function check_chips(job, names, only_pools)
  if only_pools and asks_for_gpus(job) then
    return refuse(slurm.ESLURM_INVALID_GRES, "a TPU host has no GPUs: leave them out, or ask for %s", offers(as_gres))
  end
  if site_has_tpus and not only_pools then return slurm.SUCCESS end
  local asked = unmet_chips(job, pools[names[1]])
  for _, name in ipairs(names) do asked = unmet_chips(job, pools[name]) and asked end
  if not asked then return slurm.SUCCESS end
  return refuse(slurm.ESLURM_INVALID_GRES, "no host in this job's partition has %s: ask for %s", asked, offers(as_gres))
end

-- Nodes

local function node_counts(pool)
  local counts = {}
  for slices = 1, pool.most do
    if slices <= 8 or slices == pool.most then
      table.insert(counts, string.format("%d", slices * pool.hosts))
    elseif slices == 9 then
      table.insert(counts, "...")
    end
  end
  return either(counts) .. (pool.hosts * pool.most == 1 and " node" or " nodes")
end

local function refuse_count(names)
  local advice = node_counts(pools[names[1]])
  for i = 2, #names do advice = string.format("%s, or in %s for %s", advice, names[i], node_counts(pools[names[i]])) end
  return refuse(slurm.ESLURM_INVALID_NODE_COUNT, "a job in %s takes whole slices: ask for %s", names[1], advice)
end

local function nodes_for_tasks(pool, job)
  local tasks, per_node = given(job.num_tasks), given16(job.ntasks_per_node)
  local per_task = given16(job.cpus_per_task) or 1
  local nodes = tasks and per_node and math.ceil(tasks / per_node) or 1
  if given(job.min_cpus) and per_task <= pool.cpus then
    nodes = math.max(nodes, math.ceil(job.min_cpus / (pool.cpus - pool.cpus % per_task)))
  end
  return nodes
end

-- The nodes that a request for `least` to `most` means in a pool, or nil if that is not whole slices.
-- Only -N sets `most`. One node means one slice, since that is what launchers ask for by default.
local function nodes_in(pool, job, least, most)
  if not most or most == 1 then
    least = math.max(least or 1, pool.hosts, most and 1 or nodes_for_tasks(pool, job))
    most = least
  end
  if pool.most == 1 then return least <= pool.hosts and pool.hosts <= most and pool.hosts or nil end
  if least == most and least % pool.hosts == 0 and least <= pool.hosts * pool.most then return least end
end

-- The fewest nodes that are whole slices of one of the pools. Slurm passes over the pools of other sizes.
local function fewest_nodes(job, names, least, most)
  local fewest
  for _, name in ipairs(names) do
    local nodes = not unmet_chips(job, pools[name]) and nodes_in(pools[name], job, least, most)
    if nodes and (not fewest or nodes < fewest) then fewest = nodes end
  end
  return fewest
end

-- The pools of several hosts whose partitions admit `least` to `most` nodes.
local function admitting(names, least, most)
  local found = {}
  for _, name in ipairs(names) do
    local pool = pools[name]
    if pool.hosts > 1 and least >= pool.hosts and most <= pool.hosts * pool.most then
      table.insert(found, name)
    end
  end
  return found
end

-- A verdict on such pools, and how many slices the job is in those that allow several.
local function slices_of(names, least, most)
  local slices
  for _, name in ipairs(names) do
    local pool = pools[name]
    if pool.most > 1 then
      if least ~= most or least % pool.hosts ~= 0 then return refuse_count({name}) end
      if slices and slices * pool.hosts ~= least then
        local message = "this job is not the same number of slices in each of %s: choose one"
        return refuse(slurm.ESLURM_INVALID_NODE_COUNT, message, table.concat(names, ","))
      end
      slices = math.floor(least / pool.hosts)
    end
  end
  return slurm.SUCCESS, slices
end

-- Slurm gives a job no more nodes than it has tasks, so each node that we add gets tasks too.
local function set_nodes(job, nodes)
  local tasks = given(job.num_tasks)
  if tasks then
    local per_node = given16(job.ntasks_per_node)
    if per_node and tasks <= per_node * (nodes - 1) then tasks = per_node * nodes end
    job.num_tasks = math.max(tasks, nodes)
    -- sbatch has put its own count here. Slurm 22.05 leaves it, and the script's srun would go by it.
    for _, name in ipairs(job.script and {"SLURM_NTASKS", "SLURM_NPROCS"} or {}) do
      if job.environment[name] then job.environment[name] = string.format("%d", job.num_tasks) end
    end
  end
  local cpus = (given(job.num_tasks) or nodes) * (given16(job.cpus_per_task) or 1)
  if given(job.min_cpus) then job.min_cpus = math.max(job.min_cpus, cpus) end
  job.min_nodes, job.max_nodes = nodes, nodes
end

-- srun keeps its own count of tasks, and then asks for a step with fewer tasks than nodes. That fails once
-- the slice is up, and crashes slurmctld 22.05.
local function too_few_tasks_for_srun(job, nodes)
  if srun_recounts_tasks and given16(job.ntasks_per_node) then return false end
  return not job.script and has_flag(job, JOB_NTASKS_SET) and job.num_tasks < nodes
end

-- Placement

-- Each of these options would have Slurm choose nodes without regard to their slices.
local function follow_the_topology(job)
  if given16(job.contiguous) then job.contiguous = 0 end
  if given16(job.segment_size) then job.segment_size = slurm.NO_VAL16 end
  if has_flag(job, slurm.SPREAD_JOB) then job.bitflags = job.bitflags - slurm.SPREAD_JOB end
end

local function limit_switches(job, names, slices)
  if slices and joins_slices then
    job.req_switch, job.wait4switch = slices, our_wait
  elseif #names > 0 and tree_is_optional then
    job.req_switch, job.wait4switch = 1, 0
  elseif adds_tree and given(job.req_switch) then
    job.req_switch = 0 -- It meant nothing before we added the tree.
  elseif joins_slices and given(job.req_switch) and job.wait4switch > site_wait then
    job.wait4switch = site_wait
  end
end

-- A job that may also run in a partition of the site's keeps the node count that it asked for.
local function keep_slices_whole(job, partitions, least, most)
  local names, only_pools = pools_in(partitions)
  if only_pools then
    local nodes = fewest_nodes(job, names, least, most)
    if not nodes then return refuse_count(names) end
    if too_few_tasks_for_srun(job, nodes) then
      local message = "this job gets %d hosts, and each needs a task: ask for --nodes=%d, and for no fewer tasks"
      return refuse(slurm.ESLURM_BAD_TASK_COUNT, message, nodes, nodes)
    end
    if nodes ~= least or nodes ~= most then set_nodes(job, nodes) end
    least, most = nodes, nodes
  end
  least, most = least or 1, most or least or 1
  names = admitting(names, least, most)
  local verdict, slices = slices_of(names, least, most)
  if verdict ~= slurm.SUCCESS then return verdict end
  if #names > 0 then follow_the_topology(job) end
  limit_switches(job, names, slices)
  return slurm.SUCCESS
end

-- Pools of different sizes

-- Whether nothing in a job's request ties it to one size of slice.
local function takes_any_size(job)
  if (given(job.min_nodes) or 1) > 1 or (given(job.max_nodes) or 1) > 1 then return false end
  if job.req_nodes or job.reservation or job.het_job_offset ~= slurm.NO_VAL then return false end
  local tasks, per_node = given(job.num_tasks), given16(job.ntasks_per_node)
  if not job.script then return not (per_node or has_flag(job, JOB_NTASKS_SET)) end
  if job.environment.SLURM_NTASKS and not recounts_batch_tasks then return false end
  return (tasks or 1) <= (per_node or 1)
end

-- A job's pools without those that are closed to its user. The reconciler could move it even to a RootOnly one.
local function open_to_the_user(partitions, part_list)
  local names, only_pools = pools_in(partitions)
  local open = {}
  for _, name in ipairs(names) do
    if part_list[name] then table.insert(open, name) end
  end
  return only_pools and #open > 0 and table.concat(open, ",") or partitions
end

-- A job has one node count for all its partitions. It stays in the pools which take that count, and its
-- comment names all that it asked for. If the count is ours, the reconciler may move it: see planner/moves.py.
local function choose_a_size(job, partitions, any_size)
  local names, only_pools = pools_in(partitions)
  if not (only_pools and (any_size or enforces_all_limits)) then return end
  local asked, kept, nodes = {}, {}, job.min_nodes
  for _, name in ipairs(names) do
    local pool = pools[name]
    if not unmet_chips(job, pool) then
      table.insert(asked, name)
      if pool.hosts == nodes or not any_size and nodes_in(pool, job, nodes, nodes) == nodes then table.insert(kept, name) end
    end
  end
  if #kept == #names or #kept == 0 then return end
  job.partition = table.concat(kept, ",")
  local note = "slurm-tpu-pools=" .. table.concat(asked, ",") .. (any_size and string.format("@%d", nodes) or "")
  job.admin_comment = job.admin_comment and job.admin_comment .. " " .. note or note
end

-- The reconciler gives the new size in the comment. Slurm would raise a job's CPUs, but never lower them.
local function follow_a_move(change, job)
  local nodes = tonumber(string.match(change.admin_comment or "", "slurm%-tpu%-pools=[^@ ]*@(%d+)") or "")
  if nodes and change.partition then
    change.min_nodes, change.max_nodes = nodes, nodes
    change.min_cpus = math.ceil(job.min_cpus / job.min_nodes) * nodes
    -- For a job with no association, Slurm answers a change of partition with whatever errno holds, which
    -- from 24.11 is mostly a stale EAGAIN. Looking up a user clears it.
    local _ = change.user_name
  end
end

-- Limits

-- libtpu opens more files than a login node allows. slurmd lowers this number to the worker's own limit, and
-- the job's steps inherit that. A limit that the user asked for with --propagate starts with U, and is kept.
local function lift_open_files(job, partitions)
  local _, only_pools = pools_in(partitions)
  if only_pools and job.script and tonumber(job.environment.SLURM_RLIMIT_NOFILE or "") then
    job.environment.SLURM_RLIMIT_NOFILE = "1048576"
  end
end

-- The site's script goes first, because it may choose the partition.
function slurm_job_submit(job, part_list, uid)
  local verdict = site_verdict(site_submit, job, part_list, uid)
  if verdict ~= slurm.SUCCESS then return verdict end
  local partitions = partitions_of(job, part_list)
  point_to_pools(job, partitions, part_list)
  partitions = open_to_the_user(partitions, part_list)
  verdict = check_chips(job, pools_in(partitions))
  if verdict ~= slurm.SUCCESS then return verdict end
  lift_open_files(job, partitions)
  local any_size = takes_any_size(job)
  verdict = keep_slices_whole(job, partitions, given(job.min_nodes), given(job.max_nodes))
  if verdict == slurm.SUCCESS then choose_a_size(job, partitions, any_size) end
  return verdict
end

function slurm_job_modify(change, job, part_list, uid)
  local verdict = site_verdict(site_modify, change, job, part_list, uid)
  if verdict ~= slurm.SUCCESS then return verdict end
  local names = pools_in(job.partition)
  if given(change.min_nodes) or change.partition then
    -- A job that leaves our pools leaves our limit behind.
    if #names > 0 and change.req_switch == slurm.NO_VAL then change.req_switch, change.wait4switch = 0, 0 end
    follow_a_move(change, job)
    local asked = given(change.min_nodes) and change or job
    local partitions = change.partition or job.partition
    return keep_slices_whole(change, partitions, given(asked.min_nodes), given(asked.max_nodes))
  end
  if #names > 0 then follow_the_topology(change) end
  if change.req_switch ~= slurm.NO_VAL or change.wait4switch ~= slurm.NO_VAL then
    -- A job from before the filter may have a count that is not whole slices. It is held to one.
    names = admitting(names, job.min_nodes, job.min_nodes)
    local counted, slices = slices_of(names, job.min_nodes, job.min_nodes)
    limit_switches(change, names, counted ~= slurm.SUCCESS and 1 or slices)
  end
  return slurm.SUCCESS
end
