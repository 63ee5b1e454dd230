# What a board does for the suite. board.py sends this with each request, between a value
# for SILENCE_S and a call.
# It needs a POSIX shell and its tools, tar and flock. BusyBox's will do.
#
#   FOLDER/shark-board-1/files/DIGEST-SIZE.SUFFIX   what was sent, by its content
#                        run-ID/                    one request's list of files, and its outputs
RESERVE_K=65536 FULL_K=256

fail() { echo "$1" >&2; exit 1; }
free_k() { df -Pk . | awk 'NR == 2 { print $4 }'; }

facts() { # RUNTIME_DIR
  echo "@system $(uname -srm)"
  echo "@hostname $(uname -n)"
  echo "@model $(tr -d '\000' 2>/dev/null </proc/device-tree/model)"
  echo "@cores $(nproc 2>/dev/null || grep -c ^processor /proc/cpuinfo)"
  awk '/^MemTotal/ { print "@memory_k", $2 }' /proc/meminfo
  for tool in tar flock awk xargs find; do command -v $tool >/dev/null || echo "@lacks $tool"; done
  if [ -n "$1" ] && folder=$(cd -- "$1" 2>/dev/null && pwd); then
    for tool in "$folder"/bin/iree-* "$folder"/tools/iree-* "$folder"/iree-* \
      "$folder"/iree/_runtime_libs/iree-*; do
      [ -x "$tool" ] && echo "@tool $tool"
    done
  fi
  cat /proc/cpuinfo
}

enter() { # FOLDER ID
  home=$PWD work=run-$2
  mkdir -p -- "$1/shark-board-1/files" && cd -- "$1/shark-board-1" || exit 1
  root=$PWD
}

abandon() { rm -rf "${root:?}/$work"; kill -KILL 0; }

# sshd takes hours to notice a pulled cable. Whatever arrives changes the request's folder.
watch_for_silence() {
  (
    trap 'kill $!; exit' TERM
    while :; do
      sleep $SILENCE_S & wait $!
      now=$(ls -lnR "$root/$work/in")
      [ "$now" != "${before-}" ] || abandon
      before=$now
    done
  ) >/dev/null 2>&1 </dev/null &
  watchdog=$!
  trap 'kill $watchdog 2>/dev/null' EXIT
}

# A timing has the board alone (-x), whoever asks for it, and all other work shares it (-s).
# The gate keeps new work from passing a timing that waits.
take_turn() {
  for lock in /tmp/shark-board.gate /tmp/shark-board.lock; do
    [ -e $lock ] || (umask 0; : >>$lock)
  done
  exec 8</tmp/shark-board.gate 9</tmp/shark-board.lock
  flock -x 8 && flock "$1" 9 || exit 1
  exec 8<&-
}

# Keeps the request's files from being removed. Prints those that are here and whole, if any is not.
require() { # NAMES
  exec 7>>lock && flock 7 || exit 1
  for old in run-*; do
    [ -d "$old" ] && [ -z "$(find "$old" -mmin -10)" ] && rm -rf "$old"
  done
  mkdir -p "$work/in" "$work/out" && echo "$1" >"$work/needs" || {
    rm -rf "$work"
    fail "No space left on device"
  }
  exec 7>&-
  [ "$1" ] || return 0
  whole=$(cd files && xargs touch -c <"../$work/needs" && xargs ls -ln <"../$work/needs" 2>/dev/null |
    awk '{ split($NF, part, /[-.]/); if (part[2] == $5) print $NF }')
  [ "$whole" ] && [ $(echo "$whole" | wc -l) = $(wc -l <"$work/needs") ] && return
  printf '\n@has\n%s\n' "$whole"
  exit
}

# Removes the files that were used longest ago, but none that a request needs.
make_room() { # SIZE_K LIMIT_K
  exec 7>>lock && flock 7 || exit 1
  over=$(($(du -sk files | cut -f1) + $1 - $2)) short=$(($1 + RESERVE_K - $(free_k)))
  { cat run-*/needs; ls -sktr files; } |
    awk -v excess=$((over > short ? over : short)) '
      NF == 1 { needed[$1] }
      NF == 2 && $1 != "total" && excess > 0 && !($2 in needed) { excess -= $1; print "files/" $2 }' |
    xargs rm -f
  exec 7>&-
  [ "$(free_k)" -gt $(($1 + FULL_K)) ] || {
    rm -rf "$work"
    fail "No space left on device: $1 KiB are to be sent, and $root has $(free_k) KiB free"
  }
}

receive() { # SIZE_K LIMIT_K; a tar archive follows
  take_turn -s
  make_room "$@"
  watch_for_silence 9<&-
  # A board may lose its power at any time, so a file is whole on the disk before it has its name.
  cd "$work/in" && tar xmf - && kill $watchdog && ls | xargs sync &&
    ls | xargs sh -c 'mv -f "$@" ../../files' sh && return
  rm -rf "${root:?}/$work"
  exit 1
}

watch_memory() { # PID
  for pause in 0.005 0.01 0.02 0.04 0.08 0.16; do sleep $pause; note_memory "$1" || return; done
  while sleep 0.25 && note_memory "$1"; do :; done
}

note_memory() {
  while read -r key size _; do
    [ "$key" = VmHWM: ] && echo "$size" >>../peak && return
  done <"/proc/$1/status"
  return 1
}

run() { # -s or -x, OPENING, CLOSING, COMMAND...; a line follows every few seconds
  turn=$1 opening=$2 closing=$3
  shift 3
  case $1 in "~/"*) program=$home/${1#"~/"} && shift && set -- "$program" "$@" ;; esac
  exec 3<&0
  (cat <&3 >>"$work/in/pings"; abandon) >/dev/null 2>&1 &
  watch_for_silence
  take_turn "$turn"
  cd "$work/out" || exit 1
  echo "$opening" >&2
  read -r began _ </proc/uptime
  "$@" >stdout </dev/null 3<&- 9<&- &
  tool=$!
  [ "$turn" = -s ] || watch_memory $tool >/dev/null 2>&1 9<&- &
  wait $tool
  status=$?
  read -r ended _ </proc/uptime
  echo "$began $ended" >clock
  echo "$closing" >&2
  # On a full disk, a tool may report success for half a file.
  [ "$(free_k)" -ge $FULL_K ] || { echo "No space left on device: $root" >&2; status=1; }
  tail -n 1 ../peak >peak 2>/dev/null
  printf '\n@outputs\n'
  tar cf - . || status=255
  rm -rf "${root:?}/$work"
  exit $status
}
