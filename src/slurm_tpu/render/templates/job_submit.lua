local site_submit, site_modify = slurm_job_submit, slurm_job_modify

local function given(value)
  if value ~= nil and value ~= 0 and value ~= slurm.NO_VAL then return value end
end

local function given16(value)
  if value ~= slurm.NO_VAL16 then return given(value) end
end

local function default_partition(part_list)
  for name, part in pairs(part_list) do
    if part.flag_default == 1 then return name end
  end
  return ""
end

local function node_counts(pool)
  local counts = {}
  for slices = 1, pool.most do
    if slices <= 8 or slices == pool.most then
      table.insert(counts, string.format("%d", slices * pool.hosts))
    elseif slices == 9 then
      table.insert(counts, "...")
    end
  end
  local last = table.remove(counts)
  return #counts == 0 and last or table.concat(counts, ", ") .. " or " .. last
end

-- How many nodes a job with no -N needs for its tasks, if one slice is too few.
local function nodes_for_tasks(pool, job)
  local tasks, per_node = given(job.num_tasks), given16(job.ntasks_per_node)
  local per_task = given16(job.cpus_per_task) or 1
  local nodes = tasks and per_node and math.ceil(tasks / per_node) or 1
  if given(job.min_cpus) and per_task <= pool.cpus then
    nodes = math.max(nodes, math.ceil(job.min_cpus / (pool.cpus - pool.cpus % per_task)))
  end
  if nodes > pool.hosts then return nodes end
end

-- How many slices a request for `least` to `most` nodes is, or nil if it is not whole slices.
local function slices_in(pool, least, most)
  if least == nil then return 1 end
  if pool.most == 1 then return least <= pool.hosts and pool.hosts <= most and 1 or nil end
  if least == most and least % pool.hosts == 0 and least <= pool.hosts * pool.most then
    return math.floor(least / pool.hosts)
  end
end

local function refuse(format, ...)
  slurm.log_user("%s", "slurm-tpu: " .. string.format(format, ...))
  return slurm.ESLURM_INVALID_NODE_COUNT or slurm.ERROR
end

local function keep_slices_whole(job, partitions, least, most)
  local ours, switches, nodes = false, nil, nil
  for name in string.gmatch(partitions, "[^,]+") do
    local pool = pools[name]
    if pool then
      ours = true
      local needed = least or nodes_for_tasks(pool, job)
      local slices = slices_in(pool, needed, least and most or needed)
      if slices == nil then
        return refuse("a job in %s takes whole slices: ask for %s nodes", name, node_counts(pool))
      end
      if pool.most > 1 and pool.hosts > 1 then
        if switches and (switches ~= slices or nodes ~= needed) then
          return refuse("this job is not the same number of slices in each of %s: choose one", partitions)
        end
        switches, nodes = slices, needed
      end
    end
  end
  if ours then
    job.req_switch, job.wait4switch = switches or 1, our_wait
    if nodes and not least then job.min_nodes = nodes end
    if nodes then job.max_nodes = nodes end
  elseif given(job.req_switch) and job.wait4switch > site_wait then
    job.wait4switch = site_wait
  end
  return slurm.SUCCESS
end

-- The site's script goes first, because it may choose the partition.
function slurm_job_submit(job, part_list, uid)
  local verdict = site_submit and site_submit(job, part_list, uid) or slurm.SUCCESS
  if verdict ~= slurm.SUCCESS then return verdict end
  local partitions = job.partition or default_partition(part_list)
  return keep_slices_whole(job, partitions, given(job.min_nodes), given(job.max_nodes))
end

function slurm_job_modify(change, job, part_list, uid)
  local verdict = site_modify and site_modify(change, job, part_list, uid) or slurm.SUCCESS
  if verdict ~= slurm.SUCCESS then return verdict end
  local resized = given(change.min_nodes)
  if not (resized or change.partition or change.req_switch ~= slurm.NO_VAL or change.wait4switch ~= slurm.NO_VAL) then
    return slurm.SUCCESS
  end
  -- A job that leaves our pools leaves our limit behind.
  if job.wait4switch == our_wait and change.req_switch == slurm.NO_VAL then
    change.req_switch, change.wait4switch = 0, site_wait
  end
  local least, most = resized, given(change.max_nodes)
  if not resized and given(job.max_nodes) then least, most = job.min_nodes, job.max_nodes end
  return keep_slices_whole(change, change.partition or job.partition, least, most)
end
