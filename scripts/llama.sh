# shellcheck shell=bash
# Fetching small open models and serving them with llama.cpp, on loopback. Source lib.sh first.

hub=${HF_ENDPOINT:-https://huggingface.co}
models=${cache:?}/models
converter=${root:?}/scripts/local-model

need_llama() {
  local spec=llama.cpp
  need_python
  have curl || system_install curl curl || die "curl is missing. Run 'apt-get install curl'."
  # On Linux conda-forge might otherwise pick a build that brings gigabytes of GPU libraries.
  if [[ $OSTYPE == linux* ]]; then spec='llama.cpp=*=cpu*'; fi
  need llama-server "$spec" llama.cpp llama.cpp ||
    die "llama.cpp is missing. Run 'brew install llama.cpp', or install micromamba (https://mamba.readthedocs.io)," \
      "or put llama-server from https://github.com/ggml-org/llama.cpp/releases on PATH; then try again."
}

# download URL FILE: resumes where an earlier try stopped. The file gets its name only when it is whole.
download() {
  [[ -e $2 ]] && return
  say "Downloading $1"
  curl --fail --location --progress-bar --retry 3 --connect-timeout 10 --speed-time 60 \
    --create-dirs --continue-at - --output "$2.part" "$1" && mv "$2.part" "$2"
}

# convert_model FILE REPOSITORY SIZE: makes a GGUF file from the repository's safetensors.
convert_model() {
  local weights=$models/${2#*/} file
  say "Fetching ${2#*/} ($3) into $models. This happens once."
  for file in config.json tokenizer.json model.safetensors; do
    download "$hub/$2/resolve/main/$file" "$weights/$file" || return
  done
  need_venv "$converter/requirements.txt"
  say "Converting it for llama.cpp."
  "${venv:?}/bin/python" "$converter/to_gguf.py" "$weights" "$1.part" && mv "$1.part" "$1" && rm -r "$weights"
}

# have_model FILE FUNCTION [ARGUMENT...]: unless the file is there, calls the function with it and the arguments.
have_model() {
  [[ -e $1 ]] && return
  rm -f "$1.done"
  once "$1.done" "$2" "$1" "${@:3}"
}

# Watching the process, not trapping signals, also covers kill -9.
serve_while_script_runs() {
  llama-server "$@" &
  local server=$!
  while alive "$server"; do
    if ! alive $$; then
      kill -KILL "$server"
      rm -f "$log"
      return
    fi
    sleep 0.2
  done
}

# start_llama FILE [OPTION...]: serves the model until the script ends. Sets $llama_url and $llama_name.
start_llama() {
  local port log
  port=$(free_port)
  log=$cache/llama-server-$port.log
  llama_name=$(basename "$1" .gguf)
  say "Starting $llama_name. Its log is $log."
  detached "$log" serve_while_script_runs --alias "$llama_name" --host 127.0.0.1 --port "$port" --model "$@"
  local keeper=$! deadline=$((SECONDS + 600))
  until curl --fail --silent --noproxy '*' --max-time 5 "http://127.0.0.1:$port/health" >/dev/null; do
    if ! alive "$keeper" || ((SECONDS > deadline)); then
      tail -n 20 "$log" >&2
      die "llama-server could not load $1; its log is above. Free some memory, update llama.cpp or replace the file."
    fi
    sleep 0.2
  done
  # shellcheck disable=SC2034
  llama_url=http://127.0.0.1:$port/v1
}
