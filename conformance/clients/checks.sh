# shellcheck shell=bash disable=SC2034,SC2154  # `run` reads the lists, and sets here, root, scratch and gateway.
# How each client is installed and run. `run` calls check_NAME in a subshell, with $SQS_ENDPOINT set.

quick=(boto3 boto3-query aws-cli extended-client celery sqs-consumer sns-boto3 sns-email sns-node web-identity)
heavy=(go gocloud symfony java spring seatunnel opentofu profiles)
# It waits a minute for a sweep, so scripts/test runs it beside the others.
guides=(migration-guide)
# These start gateways of their own, and mostly wait, so scripts/test runs them beside the others too.
surroundings=(triggers cloudwatch)
lint=(lint-python lint-node lint-go lint-shell)

tools=${QF_TOOLS:-/var/tmp/qferry-tools-$(id -u)}/clients
launchers=$root/conformance/servers/python
export PYTHONPATH=$launchers

# Fills the folder $1 by the command that follows $2, unless it was filled from the same lock file $2.
install_once() {
    local folder=$1 lock_file=$2
    shift 2
    mkdir -p "$tools"
    (
        flock 9
        cmp -s "$lock_file" "$folder/installed-from" && exit
        rm -rf "$folder"
        mkdir "$folder"
        "$@"
        cp "$lock_file" "$folder/installed-from"
    ) 9>"$folder.lock"
}

create_venv() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps --requirement "$2"
}

use_python() {
    local venv=$tools/python-$1 requirements=$here/python/requirements/$1.txt
    install_once "$venv" "$requirements" create_venv "$venv" "$requirements"
    export PATH=$venv/bin:$PATH PYTHONPYCACHEPREFIX=$tools/pycache
    # Compiling boto3 takes longer than most uses of it.
    unset PYTHONDONTWRITEBYTECODE
    cd "$here/python" || return
}

create_node_modules() {
    cp "$here"/node/package{,-lock}.json "$1"
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --no-update-notifier
}

# ES modules are found only beside the code, so the code runs from a copy.
use_node() {
    install_once "$tools/node" "$here/node/package-lock.json" create_node_modules "$tools/node"
    cd "$(mktemp -d -p "$scratch")" || return
    cp "$here"/node/{package.json,*.js} .
    ln -s "$tools/node/node_modules" .
}

use_go() {
    export GOTOOLCHAIN=local
    cd "$here/go" || return
}

# Runs the goals that follow $1 on the module $1.
maven() {
    # These JVMs end before the optimizing compiler would pay for itself.
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" \
        mvn --batch-mode --no-transfer-progress --file "$here/java/pom.xml" --projects "$@"
}

check_boto3() { use_python current; SQS_PROTOCOL=json pytest test_boto3.py test_signatures.py; }
check_boto3_query() { use_python query; SQS_PROTOCOL=query pytest test_boto3.py test_signatures.py; }
check_aws_cli() { use_python current; pytest test_aws_cli.py; }
check_extended_client() { use_python current; pytest test_extended_client.py; }
check_celery() { use_python current; pytest test_celery.py; }
check_sqs_consumer() { use_node; node --test --test-reporter=spec consumer.test.js; }
check_sns_boto3() { use_python current; pytest test_sns.py; }
check_sns_email() { GATEWAY=$(realpath "$gateway"); use_python current; GATEWAY=$GATEWAY pytest test_sns_email.py; }
check_sns_node() {
    export GATEWAY TLS_CERTIFICATE=$scratch/tls.pem TLS_KEY=$scratch/tls.key
    GATEWAY=$(realpath "$gateway")
    use_node
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=gateway \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$TLS_KEY" -out "$TLS_CERTIFICATE"
    NODE_EXTRA_CA_CERTS=$TLS_CERTIFICATE node --test --test-reporter=spec sns.test.js
}
check_web_identity() {
    export TOKENS=$scratch
    use_node
    node issuer.js "$TOKENS"
    node --test --test-reporter=spec web-identity.test.js
    # Under a new key, which the gateway must find by itself.
    node issuer.js "$TOKENS"
    use_python current
    pytest test_web_identity.py
}
check_triggers() {
    export RIE
    RIE=$("$root/scripts/server" rie)
    use_python functions
    QF_BINARIES=$(dirname "$gateway") pytest test_triggers.py
}
check_cloudwatch() { use_python current; QF_BINARIES=$(dirname "$gateway") pytest test_cloudwatch.py; }
# Run by the fake's own test, which starts it.
check_fake_servicebus() {
    use_node
    NODE_EXTRA_CA_CERTS=$SERVICEBUS_CERTIFICATE timeout 120 node --test --test-reporter=spec servicebus-fake.test.js
}

check_go() { use_go; go test -count=1 -timeout=4m -v .; }
# A module of its own, so that the quick linters need not build its many dependencies.
check_gocloud() { use_go; go test -C ../gocloud -vet=all -count=1 -timeout=5m -v .; }
check_symfony() {
    local autoload
    autoload=$("$root/scripts/tool" symfony-sqs)
    # Linted here, so that the quick linters need no PHP. PSR-1 is for libraries, and this is a script.
    "$("$root/scripts/tool" phpcs)" --standard=PSR12 --warning-severity=0 --exclude=PSR1.Classes.ClassDeclaration "$here/php"
    timeout 180 php "$here/php/messenger.php" "$autoload"
}
check_java() { maven sdk test; }
check_spring() { maven spring test; }
check_seatunnel() { maven seatunnel test; }

check_opentofu() {
    use_python current
    TOFU=$("$root/scripts/tool" tofu)
    AWS_PROVIDER=$("$root/scripts/tool" terraform-provider-aws)
    export TOFU AWS_PROVIDER GATEWAY=$gateway
    CHECKPOINT_DISABLE=1 "$TOFU" fmt -check -diff "$here/opentofu"
    pytest test_opentofu.py
}

# Starts a gateway for each profile, and takes the emulators from the gateway's folder.
check_profiles() {
    local classes=$here/java/spring/target
    maven spring --quiet test-compile dependency:build-classpath -Dmdep.outputFile="$scratch/jars"
    SPRING_CLASSPATH=$classes/classes:$classes/test-classes:$(<"$scratch/jars")
    use_node
    export SPRING_CLASSPATH CONSUMER_JOB=$PWD/consumer-job.js
    use_python current
    read -ra only <<<"${PROFILES:-}"
    QF_BINARIES=$(dirname "$gateway") python "$here/profiles/table.py" "${only[@]}"
}

check_migration_guide() {
    GATEWAY=$(realpath "$gateway")
    use_python current
    QF_BINARIES=$(dirname "$GATEWAY") python "$here/guide/rehearse.py"
}

check_lint_python() {
    use_python lint
    ruff check --no-cache . ../profiles ../guide
    ruff format --no-cache --check . ../profiles ../guide
    MYPYPATH=$launchers mypy --cache-dir "$tools/mypy-cache" celery_app.py ./*job.py ../profiles/*.py ../guide/*.py
}

check_lint_node() { use_node; node_modules/.bin/eslint --max-warnings 0 .; }

check_lint_go() {
    use_go
    gofmt -d "$here"/{go,gocloud} "$root/conformance/servers/pubsub" | tee "$scratch/gofmt.diff"
    [[ ! -s $scratch/gofmt.diff ]]
    for module in "$here/go" "$root/conformance/servers/pubsub"; do
        go vet -C "$module" .
    done
}

check_lint_shell() {
    cd "$root" || return
    "$(scripts/tool shellcheck)" --external-sources conformance/clients/{run,checks.sh}
}
