//! Forgotten passwords, sign-up, invitations, notices, second factors and service accounts.

use aws_lc_rs::hmac;
use onefold::{
    chrono::{TimeDelta, Utc},
    serde_json::Value as Json,
};

use crate::support::{files::eventually, oauth::*, *};

/// The path of the link in a mail.
fn link(text: &str) -> String {
    let url = text.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    format!("/{}", url.splitn(4, '/').nth(3).unwrap())
}

/// The texts of the mail to an address, newest first, as an admin reads them once there are so many.
async fn outbox(scene: &mut Scene, to: &str, count: usize) -> Vec<String> {
    scene.browser.open("/account").await;
    let (cookie, proof) = (
        &scene.browser.cookie,
        scene.browser.page.split("name=\"csrf\" value=\"").nth(1).unwrap().split('"').next().unwrap(),
    );
    let texts = async || {
        let request = scene
            .browser
            .api
            .request("GET /console/api/mail")
            .header("cookie", cookie)
            .header("x-onefold-session", proof);
        let all = items(&send(request).await.body["deliveries"]);
        let texts: Option<Vec<_>> = all
            .iter()
            .filter(|mail| mail["about"] == to)
            .map(|mail| mail["text"].as_str().map(str::to_owned))
            .collect();
        texts.filter(|texts| texts.len() == count)
    };
    eventually("the mail", texts).await
}

async fn ask(browser: &mut Browser, page: &str, email: &str) -> (u16, Json) {
    browser.open(page).await;
    let answer = browser.submit(page, &[("email", email)]).await;
    (answer.status, answer.body)
}

#[tokio::test]
async fn a_forgotten_password_is_replaced_by_mail_and_the_answer_tells_nothing() {
    let mut scene = Scene::new().await;
    scene.installation.add_user("al@example.com", "sales");
    let (mut browser, mut answers) = (Browser::at(&scene.served), Vec::new());
    for email in [["Al@example.com"; 4], ["no@example.com"; 4]].concat() {
        answers.push(ask(&mut browser, "/oauth/forgot", email).await);
    }
    assert_eq!((&answers[..4], answers[2].0, answers[3].0), (&answers[4..], 200, 429));
    let mails = outbox(&mut scene, "al@example.com", 3).await;
    outbox(&mut scene, "no@example.com", 0).await;
    assert_eq!(scene.served.admin().get("/console/api/mail").await.status, 401, "no token leads to a link");
    assert!(!files::all_stored(&scene.served.database_url).await.contains(link(&mails[0]).split('=').nth(1).unwrap()));
    assert_eq!(Browser::at(&scene.served).sign_in("al@example.com", PASSWORD).await.status, 303, "asking ends nothing");

    browser.open(&link(&mails[0])).await;
    assert_eq!(browser.submit("/oauth/password", &[("password", "a new password")]).await.status, 303);
    assert_eq!(browser.open(&link(&mails[1])).await.status, 404);
    assert_eq!(browser.sign_in("al@example.com", PASSWORD).await.status, 403);
    assert_eq!(ask(&mut browser, "/oauth/sign-up", "new@example.com").await.0, 404, "sign-up is off by default");
}

#[tokio::test]
async fn sign_up_takes_a_verified_address_in_a_named_domain() {
    let mut scene = Scene::with(&[("ONEFOLD_SIGN_UP", "Example.com")]).await;
    let (mut browser, admin) = (Browser::at(&scene.served), scene.served.admin());
    assert_eq!(ask(&mut browser, "/oauth/sign-up", "new@example.com.example.org").await.0, 403);
    assert_eq!(
        ask(&mut browser, "/oauth/sign-up", "jo@example.com").await,
        ask(&mut browser, "/oauth/sign-up", "new@example.com").await
    );
    assert_eq!(link(&outbox(&mut scene, "jo@example.com", 1).await[0]), "/account");
    let roles = async || admin.column("user", "roles", json!({"email": "new@example.com"})).await;
    assert_eq!(roles().await, json!([]));
    let path = link(&outbox(&mut scene, "new@example.com", 1).await[0]);
    browser.open(&path).await;
    assert_eq!(browser.submit("/oauth/join", &[("password", PASSWORD), ("name", "New")]).await.status, 303);
    assert_eq!((roles().await, browser.open(&path).await.status), (json!([[]]), 404));
    assert_eq!(Browser::at(&scene.served).sign_in("new@example.com", PASSWORD).await.status, 303);
}

#[tokio::test]
async fn an_invitation_reaches_someone_who_has_no_account() {
    let world = World::new().await;
    let (owner, _known) =
        (world.member(&world.tenant("Acme\nBcc: x").await, "owner", "owner").await, world.user("known", &[]).await);
    let invite = async |name: &str| {
        owner.ok("invite_member", json!({"email": format!("{name}@example.com"), "role": "agent"})).await
    };
    let (known, new, withdrawn) = (invite("known").await, invite("new").await, invite("late").await);
    let own = ["id", "email", "expires_at", "created_at", "updated_at", "_change_id"];
    assert_eq!(without(&known, &own), without(&new, &own));
    let (mail, mut browser) = (world.app.mail().await.unwrap(), Browser::on(world.app.url()));
    assert_eq!(link(&mail[0].text), "/console/members");
    owner.ok("revoke_invitation", json!({"invitation_id": withdrawn["id"], "confirm": true})).await;
    assert_eq!(browser.open(&link(&mail[2].text)).await.status, 404);
    browser.open(&link(&mail[1].text)).await;
    assert_eq!(browser.submit("/oauth/join", &[("password", PASSWORD)]).await.status, 303);
    assert_eq!(
        world.user("new", &[]).await.ok("accept_invitation", json!({"invitation_id": new["id"]})).await["role"],
        "agent"
    );

    for round in 0..5 {
        let again = invite("late").await;
        assert_eq!(again["_note"].to_string().contains("no mail was sent"), round == 4);
        owner.ok("revoke_invitation", json!({"invitation_id": again["id"], "confirm": true})).await;
    }
}

#[tokio::test]
async fn whoever_can_approve_a_proposal_that_waits_is_told_once() {
    let world = World::with_demo().await;
    let (owner, before) = (world.user("owner", &[]).await, world.app.mail().await.unwrap().len());
    let id = owner.column("integration", "id", json!({})).await[0].clone();
    let proposal = owner
        .propose(
            "update_record",
            json!({"entity": "integration", "id": id, "data": {"url": "https://example.com/else"}}),
        )
        .await;
    assert_eq!(world.app.mail().await.unwrap().len(), before);
    for _ in 0..2 {
        world.app.advance(TimeDelta::minutes(3)).await.unwrap();
    }
    let mail = &world.app.mail().await.unwrap()[before..];
    assert!(
        mail.len() == 1
            && mail[0].to == "owner@example.com"
            && mail[0].text.contains(proposal["approval_url"].as_str().unwrap()),
        "{mail:?}"
    );
}

/// By RFC 6238, for so many half minutes from now.
fn code(key: &str, ahead: i64) -> String {
    let bits: String =
        key.bytes().map(|c| format!("{:05b}", if c >= b'A' { c - b'A' } else { c - b'2' + 26 })).collect();
    let key: Vec<_> = (0..20).map(|at| u8::from_str_radix(&bits[at * 8..][..8], 2).unwrap()).collect();
    let sum = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &key),
        &(Utc::now().timestamp() / 30 + ahead).to_be_bytes(),
    );
    let at = usize::from(sum.as_ref()[19] & 15);
    format!("{:06}", (u32::from_be_bytes(sum.as_ref()[at..][..4].try_into().unwrap()) & 0x7fff_ffff) % 1_000_000)
}

#[tokio::test]
async fn a_role_can_need_a_second_factor_whose_codes_each_work_once() {
    const PAGE: &str = "/oauth/second-factor";
    let scene = Scene::with(&[("ONEFOLD_SECOND_FACTOR_ROLES", "sales")]).await;
    scene.installation.add_user("al@example.com", "sales");
    let half_way = async || {
        let mut browser = Browser::at(&scene.served);
        let next = browser.sign_in("al@example.com", PASSWORD).await.headers["location"].to_str().unwrap().to_owned();
        assert!(!browser.open("/account").await.body.to_string().contains("Signed in as"));
        browser.open(&next).await;
        browser
    };
    let mut browser = half_way().await;
    let key = browser.shown_secret().to_owned();
    assert_eq!(browser.submit(PAGE, &[("code", &code(&key, 5))]).await.status, 403);
    let first = code(&key, 0);
    let shown = browser.submit(PAGE, &[("code", &first)]).await.body;
    let recovery: Vec<_> =
        shown.as_str().unwrap().split("class=\"codes\">").nth(1).unwrap().split('<').next().unwrap().lines().collect();
    assert!(recovery.len() == 10 && browser.open("/account").await.body.to_string().contains("Signed in as"));

    let with = async |code: &str| half_way().await.submit(PAGE, &[("code", code)]).await.status;
    let (next, typed) = (code(&key, 1), recovery[0].to_uppercase().replace('-', " "));
    assert_eq!(
        [with(&first).await, with(&next).await, with(&next).await, with(&typed).await, with(recovery[0]).await],
        [403, 303, 403, 303, 403]
    );
    for _ in 0..4 {
        assert_eq!(with("0").await, 403);
    }
    assert_eq!(with(recovery[1]).await, 429);

    let path = link(&scene.installation.run(&["user", "password-link", "al@example.com"]).unwrap());
    browser.open(&path).await;
    scene.installation.set_time("tries", "expires_at", -1).await;
    assert_eq!(browser.submit("/oauth/password", &[("password", PASSWORD)]).await.status, 403);
    assert_eq!(browser.submit("/oauth/password", &[("password", PASSWORD), ("code", recovery[1])]).await.status, 303);
    let token = scene.installation.run(&["token", "create", "al@example.com"]).unwrap();
    scene.installation.run(&["user", "reset-second-factor", "al@example.com"]).unwrap();
    assert_eq!(Api::new(&scene.served.url, Some(token.trim())).get("entities/track").await.status, 401);
    ask(&mut browser, "/oauth/forgot", "al@example.com").await;
    assert_eq!(scene.installation.sql("SELECT kind FROM onefold_passes WHERE kind = 'password_link'").await, None);
    assert_ne!(half_way().await.shown_secret(), key);
    let mut earlier = scene.browser;
    earlier.open(PAGE).await;
    let right = code(earlier.shown_secret(), 0);
    assert_eq!(earlier.submit(PAGE, &[("code", &right), ("password", "a guess")]).await.status, 403);
    scene.installation.run(&["user", "set-role", "jo@example.com", "admin", "sales"]).unwrap();
    assert!(!earlier.open("/account").await.body.to_string().contains("Signed in as"));
}

#[tokio::test]
async fn a_service_account_has_client_credentials_and_no_password() {
    let scene = Scene::new().await;
    let printed =
        scene.installation.run(&["service-account", "add", "billing", "--role", "sales", "--scope", "write"]).unwrap();
    let [id, secret] = [0, 1].map(|at| printed.lines().nth(at).unwrap().split_once('=').unwrap().1);
    let token = async |secret: &str| {
        let request = scene.browser.api.request("POST /oauth/token").basic_auth(id, Some(secret));
        send(request.form(&[("grant_type", "client_credentials"), ("scope", "read write delete")])).await.body
    };
    let granted = token(secret).await;
    assert_eq!(
        (&granted["scope"], granted.get("refresh_token"), &token("wrong").await["error"]),
        (&json!("read write"), None, &json!("invalid_client"))
    );
    let program = Api::new(&scene.served.url, granted["access_token"].as_str());
    assert_eq!(
        [
            program.get("entities/track").await.status,
            program.rest("POST entities/user", json!({"email": "a@example.com"})).await.status
        ],
        [200, 403]
    );
    assert_eq!(Api::new(&scene.served.url, Some(secret)).get("entities/track").await.status, 401);
    assert!(
        scene
            .installation
            .run(&["user", "password-link", "billing@service.invalid"])
            .unwrap_err()
            .contains("has no password")
    );
    let (admin, own) = (scene.served.admin(), json!({"email": "jo@example.com"}));
    let jo = admin.column("user", "id", own).await[0].clone();
    admin.update("user", jo, json!({"email": "jo@service.invalid"})).await.unwrap_err().is(422, "program's account");
    scene.installation.run(&["token", "revoke", id]).unwrap();
    process::let_access_settle().await;
    assert_eq!(
        (program.get("entities/track").await.status, &token(secret).await["error"]),
        (401, &json!("invalid_client"))
    );
}
