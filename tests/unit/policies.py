from sayso.service.reloading import PolicyFollower


def apply_policy(service, text):
    service.home.policy.write_text(text)
    PolicyFollower(service)
