"""All knowledge of earlier storage formats: functions that convert their files and settings to the current format."""
