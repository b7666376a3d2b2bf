# Commands act on this project unless they name another, and never prompt.
export CLOUDSDK_CORE_PROJECT="$project" CLOUDSDK_CORE_DISABLE_PROMPTS=1

exists() {
    "$@" >/dev/null 2>&1
}

# Granting a role twice changes nothing. IAM can take a minute to learn of a new account.
grant() {
    for pause in 2 8 20 40; do
        "$@" >/dev/null && return
        sleep "$pause"
    done
    "$@" >/dev/null
}

# allow NAME TAGS FLAGS...: creates an ingress rule in $network of $host, or brings it up to date.
allow() {
    name=$1 tags=$2
    shift 2
    if exists gcloud compute firewall-rules describe "$name" --project="$host"; then
        gcloud compute firewall-rules update "$name" "$@" --project="$host" --target-tags="$tags"
    else
        gcloud compute firewall-rules create "$name" "$@" --project="$host" --network="$network" \
            ${tags:+"--target-tags=$tags"}
    fi
}
