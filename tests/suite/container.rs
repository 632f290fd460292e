//! Tests what the container image and the Compose file rely on: the health command and their
//! configuration.

use nix::sys::signal::Signal;

use crate::rig::{
    World, assert_has,
    bot::{Bot, finish},
    chat::Chat,
};

#[tokio::test]
async fn the_health_command_asks_the_process_that_has_this_configuration() {
    let world = World::new().await;
    world.slack.allow_connections(false);
    let bot = Bot::spawn(world.command(&["serve"]));
    let address = bot.logs("listening on http://").await;
    world.configure(&format!("http.listen = {:?}", address.replace("127.0.0.1", "0.0.0.0")));

    assert_eq!(world.run(&["health"], "").await.stdout, "ok\n");
    let unready = world.run(&["health", "--ready"], "").await;
    assert!(
        !unready.succeeded && unready.stderr.contains("slack is not connected"),
        "{unready:#?}"
    );
    world.slack.allow_connections(true);
    let bot = bot.ready().await;
    assert!(world.run(&["health", "--ready"], "").await.succeeded);

    // A frozen process keeps its port, so nobody else can be asked by mistake.
    bot.signal(Signal::SIGSTOP);
    let frozen = world.run(&["health"], "").await;
    assert!(!frozen.succeeded);
    assert_has!(frozen.stderr, &format!("http://{address}/healthz does not answer"));
}

#[tokio::test]
async fn the_configuration_for_compose_is_valid_with_the_variables_that_it_is_given() {
    let world = World::new().await;
    let config = include_str!("../../deploy/teamhand.toml");
    let uncommented = regex::Regex::new(r"(?m)^# (\[|\w+ = )").unwrap().replace_all(config, "$1");
    let variables = regex::Regex::new(r"(?m)^(?:# )?([A-Z_]+)=").unwrap();
    let names = Vec::from_iter(variables.captures_iter(include_str!("../../deploy/env.example")));
    for config in [config, &uncommented] {
        world.write("teamhand.toml", config);
        let mut command = world.command(&["launch-plan"]);
        command.envs(names.iter().map(|name| (&name[1], "0123456789abcdef")));
        let planned = finish(command, "").await;
        assert_eq!(planned.stdout, "serve model\n", "{planned:#?}");
    }
}
