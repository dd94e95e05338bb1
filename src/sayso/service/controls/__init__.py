"""What governs every call: the policy, the pause, tools' pins and grants."""
