register:
  queries:
    - entities:
        company:
          schema: Company
          key: number
          properties:
            name: {column: company}
            registrationNumber: {column: number}
            jurisdiction: {column: country}
        officer:
          schema: Person
          keys: [officer, born]
          properties:
            name: {column: officer}
            birthDate: {column: born}
        seat:
          schema: Directorship
          key_literal: seat
          keys: [number, officer, born]
          properties:
            director: {entity: officer}
            organization: {entity: company}
            role: {column: role}
